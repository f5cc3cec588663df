// Elementary functions on vectors, from xsimd. Slow to compile: include it only where one is used.
#pragma once

#include <xsimd/xsimd.hpp>

#include "tilegrad/framework/simd/vec.hpp"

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

template <class V>
V sqrt(V x) {
    return from_batch(xsimd::sqrt(to_batch(x)));
}

template <class V>
V exp(V x) {
    return from_batch(xsimd::exp(to_batch(x)));
}

template <class V>
V log(V x) {
    return from_batch(xsimd::log(to_batch(x)));
}

template <class V>
V tanh(V x) {
    return from_batch(xsimd::tanh(to_batch(x)));
}

}  // namespace TILEGRAD_SIMD_LEVEL
}  // namespace tilegrad::detail::simd
