cmake_minimum_required(VERSION 3.21...4.0)
project(kerneldg LANGUAGES CXX)

option(KERNELDG_OPENMP "Use OpenMP where the compiler has it" ON)
option(KERNELDG_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()

add_subdirectory(cpp)

if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  # NO_EXTRAS leaves out link-time optimisation, which could mix instruction levels.
  pybind11_add_module(_core NO_EXTRAS
    cpp/bindings/module.cpp cpp/bindings/functions.cpp cpp/bindings/predictor.cpp)
  target_link_libraries(_core PRIVATE kerneldg::core)
  kerneldg_compile_options(_core)
  install(TARGETS _core LIBRARY DESTINATION kerneldg)
endif()
