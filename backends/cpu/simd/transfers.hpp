// Loads and stores beyond those of vec.hpp: bytes as floats, and stores that pass the caches by.
#pragma once

#include "tilegrad/backends/cpu/simd/vec.hpp"

namespace tilegrad::detail::simd {
inline namespace TILEGRAD_SIMD_LEVEL {

/// One vector of floats from bytes.
inline Vec<float> load_widened(const std::uint8_t* source) {
#if defined(TILEGRAD_SIMD_AVX512)
    const auto words =
        _mm512_maskz_cvtepu8_epi32(0xFFFF, _mm_loadu_si128(reinterpret_cast<const __m128i*>(source)));
#elif defined(TILEGRAD_SIMD_AVX2)
    const auto words = _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(source)));
#else
    const Vec<std::int32_t> words{source[0], source[1], source[2], source[3]};
#endif
    return __builtin_convertvector(reinterpret<Vec<std::int32_t>>(words), Vec<float>);
}

/// One vector of floats to bytes. They are truncated and saturate, but must be within the range of int32.
inline void store_narrowed(std::uint8_t* target, Vec<float> vector) {
    auto words = __builtin_convertvector(vector, Vec<std::int32_t>);
#if defined(TILEGRAD_SIMD_AVX2)
    const auto both = reinterpret<__m256i>(words);
    const __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(both), _mm256_extracti128_si256(both, 1));
    _mm_storel_epi64(reinterpret_cast<__m128i*>(target), _mm_packus_epi16(shorts, shorts));
#else
    words = words > 0 ? words : 0;
    words = words < 255 ? words : 255;
    store(target, __builtin_convertvector(words, Vec<std::uint8_t, lanes<float>>));
#endif
}

/// A vector to aligned memory, without reading that into the cache first. Write whole cache lines, and call
/// `end_streaming` before another thread may read them.
inline void store_streaming(float* target, Vec<float> vector) {
#if defined(TILEGRAD_SIMD_AVX512)
    _mm512_stream_ps(target, vector);
#elif defined(TILEGRAD_SIMD_AVX2)
    _mm256_stream_ps(target, vector);
#elif defined(__x86_64__)
    _mm_stream_ps(target, vector);
#else
    store(target, vector);  // Arm cores notice runs of stores by themselves.
#endif
}

inline void end_streaming() {
#if defined(__x86_64__)
    _mm_sfence();
#endif
}

}  // namespace TILEGRAD_SIMD_LEVEL
}  // namespace tilegrad::detail::simd
