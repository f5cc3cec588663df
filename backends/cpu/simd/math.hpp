// Functions on vectors: those of elementary.hpp, and more from xsimd. Slow to compile: include it only where one is
// used.
#pragma once

#include <xsimd/xsimd.hpp>

#include "tilegrad/backends/cpu/simd/elementary.hpp"

namespace tilegrad::detail::simd {
inline namespace TILEGRAD_SIMD_LEVEL {

#if defined(TILEGRAD_SIMD_AVX512)
using Architecture = xsimd::avx512bw;
#elif defined(TILEGRAD_SIMD_AVX2)
using Architecture = xsimd::fma3<xsimd::avx2>;
#elif defined(__x86_64__)
using Architecture = xsimd::sse2;
#else
using Architecture = xsimd::neon64;
#endif

/// `vector` as xsimd takes it.
template <class V>
xsimd::batch<Lane<V>, Architecture> to_batch(V vector) {
    return reinterpret<typename xsimd::batch<Lane<V>, Architecture>::register_type>(vector);
}

/// An xsimd result as a vector.
template <class T>
Vec<T> from_batch(xsimd::batch<T, Architecture> batch) {
    return reinterpret<Vec<T>>(batch.data);
}

#define TILEGRAD_FROM_XSIMD(function)                    \
    template <Vector V>                                  \
    V function(V x) {                                    \
        return from_batch(xsimd::function(to_batch(x))); \
    }                                                    \
    static_assert(true)

#if defined(__aarch64__)
// xsimd 8 only estimates the root of a float here.
inline Vec<float> sqrt(Vec<float> x) { return vsqrtq_f32(x); }
#endif
TILEGRAD_FROM_XSIMD(sqrt);
TILEGRAD_FROM_XSIMD(sin);
TILEGRAD_FROM_XSIMD(cos);
TILEGRAD_FROM_XSIMD(tan);
TILEGRAD_FROM_XSIMD(asin);
TILEGRAD_FROM_XSIMD(acos);
TILEGRAD_FROM_XSIMD(atan);
#undef TILEGRAD_FROM_XSIMD

/// One of xsimd's logarithms, which in version 8 are wrong for subnormal doubles. `of_two` is its value at 2.
template <Vector V>
V scaled_logarithm(V x, double of_two, auto logarithm) {
    const auto subnormal = x < std::numeric_limits<Lane<V>>::min();
    const V result = from_batch(logarithm(to_batch(subnormal ? x * filled<V>(0x1p60) : x)));
    return subnormal ? result - filled<V>(60 * of_two) : result;
}

template <Vector V>
V log2(V x) {
    return scaled_logarithm(x, 1, [](auto batch) { return xsimd::log2(batch); });
}

template <Vector V>
V log10(V x) {
    return scaled_logarithm(x, std::numbers::ln2 / std::numbers::ln10,
                            [](auto batch) { return xsimd::log10(batch); });
}

template <Vector V>
V erf(V x) {
    if constexpr (holds_floats<V>) {
        return from_batch(xsimd::erf(to_batch(x)));
    } else {
        // For doubles, xsimd's is off by over 10 units in the last place.
        for (int lane = 0; lane < lanes<double>; ++lane) x[lane] = __builtin_erf(x[lane]);
        return x;
    }
}

/// 1 - erf(x), without its cancellation.
template <Vector V>
V erfc(V x) {
    if constexpr (holds_floats<V>) {
        // erfc(z) = exp(-z^2) t p(t), where p is a least-squares fit with a relative error of 6e-8 up to z = 9.5.
        constexpr std::array fit{0.225629962,  0.226510822, 0.201438501,  0.195025132, 0.0761907306,
                                 0.0927782709, 0.080052754, -0.138533752, 0.0409076421};
        const V z = abs(x) > 10 ? filled<V>(10) : abs(x);
        const V t = 1 / fma(z, filled<V>(0.4), filled<V>(1));
        const V tail = exp_below_zero(-z * z) * (t * polynomial(t, fit));
        return x < 0 ? 2 - tail : tail;
    } else {
        for (int lane = 0; lane < lanes<double>; ++lane) x[lane] = __builtin_erfc(x[lane]);
        return x;
    }
}

}  // namespace TILEGRAD_SIMD_LEVEL
}  // namespace tilegrad::detail::simd
