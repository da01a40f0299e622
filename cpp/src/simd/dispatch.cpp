// Chooses the instruction level when the library is first used.
#include <Eigen/Core>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <type_traits>

#include "parallel.hpp"
#include "simd/inner_loops.hpp"

#ifdef KERNELDG_X86_LEVELS
#include <immintrin.h>
#ifdef _WIN32
#include <intrin.h>
#else
#include <cpuid.h>
#endif
#endif

namespace kerneldg {
namespace {

#ifdef KERNELDG_X86_LEVELS
// MSVC has no __builtin_cpu_supports. Every compiler asks the processor itself, so that the tests
// of one check the logic of all.
enum Register { eax, ebx, ecx, edx };

std::array<int, 4> cpuid(int leaf) {
  std::array<int, 4> found{};
#ifdef _WIN32
  __cpuidex(found.data(), leaf, 0);
#else
  __cpuid_count(leaf, 0, found[eax], found[ebx], found[ecx], found[edx]);
#endif
  return found;
}

// A bit for each set of registers that the operating system saves when it switches threads.
#if defined(__GNUC__) || defined(__clang__)
__attribute__((target("xsave")))
#endif
int saved_registers() {
  return static_cast<int>(_xgetbv(0));
}

bool has_bits(int word, std::initializer_list<int> bits) {
  for (const int bit : bits) {
    if (!(static_cast<std::uint32_t>(word) >> bit & 1)) return false;
  }
  return true;
}

// MSVC's /arch:AVX2 also emits BMI instructions, and /arch:AVX512 those of AVX512CD.
bool has_avx2() {
  constexpr int fma = 12, osxsave = 27, avx = 28, bmi1 = 3, avx2 = 5, bmi2 = 8, xmm = 1, ymm = 2;
  return cpuid(0)[eax] >= 7 && has_bits(cpuid(1)[ecx], {fma, osxsave, avx}) &&
         has_bits(cpuid(7)[ebx], {bmi1, avx2, bmi2}) && has_bits(saved_registers(), {xmm, ymm});
}

bool has_avx512() {
  constexpr int f = 16, dq = 17, cd = 28, bw = 30, vl = 31, masks = 5, zmm = 6, zmm_16_to_31 = 7;
  return has_avx2() && has_bits(cpuid(7)[ebx], {f, dq, cd, bw, vl}) &&
         has_bits(saved_registers(), {masks, zmm, zmm_16_to_31});
}
#endif

// From the narrowest to the widest.
std::vector<const Level*> supported_levels() {
  std::vector<const Level*> levels{&baseline_level};
#ifdef KERNELDG_X86_LEVELS
  // A virtual machine takes microseconds over each cpuid.
  static const bool avx2 = has_avx2(), avx512 = has_avx512();
  if (avx2) levels.push_back(&avx2_level);
  if (avx512) levels.push_back(&avx512_level);
#endif
  return levels;
}

const Level* choose_level() {
  const char* variable = std::getenv("KERNELDG_SIMD");
  const std::string cap = variable && *variable ? variable : "avx512";
  if (cap != "baseline" && cap != "avx2" && cap != "avx512") {
    throw std::invalid_argument("KERNELDG_SIMD must be baseline, avx2 or avx512, not '" + cap +
                                "'");
  }
  const auto levels = supported_levels();
  for (const Level* candidate : levels) {
    if (cap == candidate->name) return candidate;
  }
  return levels.back();
}

const Level& level() {
  static const Level* const chosen = choose_level();
  return *chosen;
}

}  // namespace

template <class T>
const InnerLoops<T>& inner_loops() {
  if constexpr (std::is_same_v<T, float>) {
    return level().float32;
  } else {
    return level().float64;
  }
}

template const InnerLoops<float>& inner_loops();
template const InnerLoops<double>& inner_loops();

Config config() {
  Config result{level().name, {}, kHasOpenMP, default_threads(), {}};
  for (const Level* supported : supported_levels()) result.levels.emplace_back(supported->name);
  // Eigen 5 kept 3 as its "world" number and moved the release into the other two.
  result.eigen = std::string(EIGEN_MAJOR_VERSION >= 5 ? "" : "3.") +
                 std::to_string(EIGEN_MAJOR_VERSION) + "." + std::to_string(EIGEN_MINOR_VERSION);
  return result;
}

}  // namespace kerneldg
