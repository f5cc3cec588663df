#include "tilegrad/framework/simd/level.hpp"

#include <algorithm>
#include <cstdlib>

#include "tilegrad/backends/cpu/simd/dispatch.hpp"
#include "tilegrad/framework/fail.hpp"

namespace tilegrad {
namespace {

SimdLevel best_level() {
#if defined(__x86_64__)
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return SimdLevel::Baseline;
    const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
                            __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
                            __builtin_cpu_supports("avx512vl");
    return has_avx512 ? SimdLevel::Avx512 : SimdLevel::Avx2;
#else
    return SimdLevel::Baseline;
#endif
}

SimdLevel chosen_level() {
    const char* asked = std::getenv("TILEGRAD_SIMD");
    const SimdLevel best = std::min(best_level(), detail::highest_level);
    if (asked == nullptr || *asked == '\0') return best;
    for (const SimdLevel level : {SimdLevel::Baseline, SimdLevel::Avx2, SimdLevel::Avx512}) {
        if (to_string(level) == asked) return std::min(level, best);
    }
    detail::fail("TILEGRAD_SIMD", "got '{}'; expected baseline, avx2 or avx512", asked);
}

}  // namespace

SimdLevel simd_level() {
    static const SimdLevel level = chosen_level();
    detail::require(
        level >= detail::lowest_level, "simd_level",
        "this processor or TILEGRAD_SIMD calls for {} kernels, but this build has only {} ones; build it "
        "with -DTILEGRAD_NATIVE=OFF, which gives all",
        level, detail::lowest_level);
    return level;
}

std::string_view to_string(SimdLevel level) {
    constexpr std::string_view names[] = {"baseline", "avx2", "avx512"};
    return names[static_cast<int>(level)];
}

}  // namespace tilegrad
