#pragma once

#include <string_view>

namespace tilegrad {

/// The instruction sets that kernels are compiled for. The baseline is SSE2 on x86-64 and NEON on Arm.
enum class SimdLevel { Baseline, Avx2, Avx512 };

/// The instruction set in use: the best that the CPU supports, or a lower one named by the environment variable
/// `TILEGRAD_SIMD`.
SimdLevel simd_level();

/// "baseline", "avx2" or "avx512", as TILEGRAD_SIMD spells them.
std::string_view to_string(SimdLevel level);

}  // namespace tilegrad
