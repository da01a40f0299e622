# The core: a static library with no Python in it. Link it as kerneldg::core.

# Eigen comes from the eigency build requirement or from the system.
find_path(KERNELDG_EIGEN_DIR Eigen/Core PATH_SUFFIXES eigency/eigen eigen3 REQUIRED)

function(kerneldg_compile_options target)
  target_compile_features(${target} PUBLIC cxx_std_17)
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    INTERPROCEDURAL_OPTIMIZATION OFF)
  if(MSVC)
    target_compile_options(${target} PRIVATE /W3 $<$<BOOL:${KERNELDG_WERROR}>:/WX>)
  else()
    target_compile_options(${target} PRIVATE
      -Wall -Wextra -Wconversion -Wshadow $<$<BOOL:${KERNELDG_WERROR}>:-Werror>)
  endif()
endfunction()

add_library(kerneldg_core STATIC
  src/kernels/centering.cpp
  src/kernels/gram.cpp
  src/kernels/groups.cpp
  src/kernels/median.cpp
  src/kernels/moments.cpp
  src/kernels/nearest.cpp
  src/kernels/product.cpp
  src/kernels/scatter.cpp
  src/kernels/sparse.cpp
  src/kernels/symmetric.cpp
  src/kernels/tiles.cpp
  src/model/doubt.cpp
  src/model/heads.cpp
  src/model/node.cpp
  src/model/novelty.cpp
  src/model/pairings.cpp
  src/model/predictor.cpp
  src/model/program.cpp
  src/model/quantiles.cpp
  src/model/records.cpp
  src/model/stages.cpp
  src/model/steps.cpp
  src/parallel.cpp
  src/simd/dispatch.cpp)
add_library(kerneldg::core ALIAS kerneldg_core)
kerneldg_compile_options(kerneldg_core)
target_include_directories(kerneldg_core
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE src)
target_include_directories(kerneldg_core SYSTEM PRIVATE ${KERNELDG_EIGEN_DIR})

if(KERNELDG_OPENMP)
  find_package(OpenMP COMPONENTS CXX)
  if(OpenMP_CXX_FOUND)
    target_link_libraries(kerneldg_core PRIVATE OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
  endif()
endif()

# One copy of the inner loops for each instruction level. Each renames Eigen's namespace;
# otherwise the linker would merge their template instances and older processors would fault.
function(kerneldg_add_level level)
  set(target kerneldg_${level})
  add_library(${target} OBJECT src/simd/inner_loops.cpp)
  kerneldg_compile_options(${target})
  target_include_directories(${target} PRIVATE include src)
  target_include_directories(${target} SYSTEM PRIVATE ${KERNELDG_EIGEN_DIR})
  target_compile_definitions(${target} PRIVATE KERNELDG_LEVEL=${level} Eigen=Eigen_${level})
  target_compile_options(${target} PRIVATE ${ARGN})
  target_sources(kerneldg_core PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

kerneldg_add_level(baseline)
if(MSVC AND CMAKE_CXX_COMPILER_ARCHITECTURE_ID STREQUAL "x64")
  kerneldg_add_level(avx2 /arch:AVX2)
  kerneldg_add_level(avx512 /arch:AVX512)
elseif(NOT MSVC AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64"
       AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  # On Windows GCC spills wide registers to a stack that it has not aligned for them.
  set(wide -mfma $<$<AND:$<PLATFORM_ID:Windows>,$<CXX_COMPILER_ID:GNU>>:-Wa,-muse-unaligned-vector-move>)
  kerneldg_add_level(avx2 -mavx2 ${wide})
  kerneldg_add_level(avx512 -mavx512f -mavx512dq -mavx512vl -mavx512bw ${wide}
    # GCC 12 warns inside its own AVX-512 headers.
    $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>
    $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized>)
endif()
if(TARGET kerneldg_avx2)
  target_compile_definitions(kerneldg_core PRIVATE KERNELDG_X86_LEVELS)
endif()

set(installed kerneldg_core)
set_target_properties(kerneldg_core PROPERTIES EXPORT_NAME core)

# The loader of model files, kerneldg::model. Python reads files itself, and so does without it.
if(KERNELDG_LOADER)
  find_package(nlohmann_json 3.10 CONFIG REQUIRED)
  find_path(KERNELDG_ZIP_DIR zip.h REQUIRED)
  include(cmake/zip.cmake)
  add_library(kerneldg_model STATIC src/model/file.cpp src/model/row_reader.cpp)
  add_library(kerneldg::model ALIAS kerneldg_model)
  set_target_properties(kerneldg_model PROPERTIES EXPORT_NAME model)
  kerneldg_compile_options(kerneldg_model)
  target_include_directories(kerneldg_model PRIVATE src)
  target_include_directories(kerneldg_model SYSTEM PRIVATE ${KERNELDG_ZIP_DIR})
  target_link_libraries(kerneldg_model PUBLIC kerneldg_core
    PRIVATE kerneldg::zip $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
  list(APPEND installed kerneldg_model)

  # For .ci/sanitize, which builds it by name.
  add_executable(kerneldg_open_files EXCLUDE_FROM_ALL tests/open_files.cpp)
  target_link_libraries(kerneldg_open_files PRIVATE kerneldg::model)
endif()

if(KERNELDG_INSTALL)
  include(GNUInstallDirs)
  include(CMakePackageConfigHelpers)
  set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/kerneldg)
  install(TARGETS ${installed} EXPORT kerneldg INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(DIRECTORY include/kerneldg TYPE INCLUDE)
  install(EXPORT kerneldg NAMESPACE kerneldg:: FILE targets.cmake DESTINATION ${config_dir})
  configure_file(cmake/kerneldgConfig.cmake.in kerneldgConfig.cmake @ONLY)
  write_basic_package_version_file(kerneldgConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
  install(FILES cmake/zip.cmake ${CMAKE_CURRENT_BINARY_DIR}/kerneldgConfig.cmake
    ${CMAKE_CURRENT_BINARY_DIR}/kerneldgConfigVersion.cmake DESTINATION ${config_dir})
endif()
