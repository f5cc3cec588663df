// The vector type of *.simd.cpp files, and the only place that names an instruction.
//
// The linker keeps one copy of each inline function, from any level. So all code in such a file must be in an
// unnamed namespace, in namespace simd, a template over a vector type, or small enough to be inlined; a test
// reads the object files to make sure.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "tilegrad/backends/cpu/simd/dispatch.hpp"
#include "tilegrad/framework/half.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

// The build defines the level, not the compiler's flags: a user may add -march=native to all three.
#if defined(TILEGRAD_SIMD_AVX512)
#define TILEGRAD_SIMD_LEVEL Avx512
#elif defined(TILEGRAD_SIMD_AVX2)
#define TILEGRAD_SIMD_LEVEL Avx2
#else
#define TILEGRAD_SIMD_LEVEL Baseline
#endif

namespace tilegrad::detail::simd {
inline namespace TILEGRAD_SIMD_LEVEL {

inline constexpr SimdLevel level = SimdLevel::TILEGRAD_SIMD_LEVEL;
inline constexpr int vector_bytes = 16 << static_cast<int>(level);
#if defined(TILEGRAD_SIMD_AVX512) || !defined(__x86_64__)
inline constexpr int register_count = 32;
#else
inline constexpr int register_count = 16;
#endif

template <class T>
inline constexpr int lanes = vector_bytes / static_cast<int>(sizeof(T));

template <class T, int Lanes>
struct VectorOf {
    using type [[gnu::vector_size(sizeof(T) * Lanes)]] = T;
};

/// One register of `T`. Arithmetic, comparisons, `mask ? a : b`, `v[lane]` and plain numbers work on it.
template <class T, int Lanes = lanes<T>>
using Vec = typename VectorOf<T, Lanes>::type;

/// The element type of a vector.
template <class V>
using Lane = std::remove_cvref_t<decltype(std::declval<V>()[0])>;

/// The integer vector that comparisons of `V` give, and that indexes its lanes.
template <class V>
using Mask = decltype(std::declval<V>() < std::declval<V>());

/// The bits of `from` as another type of the same size.
template <class To, class From>
To reinterpret(From from) {
    return __builtin_bit_cast(To, from);
}

/// `value` in every lane.
template <class T>
Vec<T> splat(T value) {
    return value - Vec<T>{};
}

/// 0, 1, 2, ...
template <class T>
Vec<T> lane_numbers() {
    return []<int... I>(std::integer_sequence<int, I...>) {
        return Vec<T>{static_cast<T>(I)...};
    }(std::make_integer_sequence<int, lanes<T>>());
}

/// A whole vector from memory of any alignment.
template <class T, int Lanes = lanes<T>>
Vec<T, Lanes> load(const T* source) {
    Vec<T, Lanes> vector;
    std::memcpy(&vector, source, sizeof vector);
    return vector;
}

/// A whole vector to memory of any alignment.
template <class V>
void store(Lane<V>* target, V vector) {
    // Unlike memcpy, a typed store tells the compiler that pointers and lengths stay as they are.
    using Unaligned [[gnu::aligned(alignof(Lane<V>))]] = V;
    *reinterpret_cast<Unaligned*>(target) = vector;
}

/// The first `count` lanes from memory, and zeros. Touches nothing beyond them.
template <class T>
Vec<T> load_first(const T* source, std::int64_t count) {
#if defined(TILEGRAD_SIMD_AVX512)
    if constexpr (sizeof(T) % 4 == 0) {
        const auto words = static_cast<__mmask16>((1U << (count * (sizeof(T) / 4))) - 1);
        return reinterpret<Vec<T>>(_mm512_maskz_loadu_epi32(words, source));
    }
#elif defined(TILEGRAD_SIMD_AVX2)
    if constexpr (sizeof(T) % 4 == 0) {
        const auto words = lane_numbers<int>() < static_cast<int>(count * (sizeof(T) / 4));
        return reinterpret<Vec<T>>(
            _mm256_maskload_epi32(reinterpret_cast<const int*>(source), reinterpret<__m256i>(words)));
    }
#endif
    Vec<T> vector{};
    for (int lane = 0; lane < lanes<T> && lane < count; ++lane) vector[lane] = source[lane];
    return vector;
}

/// The first `count` lanes to memory. Touches nothing beyond them.
template <class T>
void store_first(T* target, Vec<T> vector, std::int64_t count) {
#if defined(TILEGRAD_SIMD_AVX512)
    if constexpr (sizeof(T) % 4 == 0) {
        const auto words = static_cast<__mmask16>((1U << (count * (sizeof(T) / 4))) - 1);
        return _mm512_mask_storeu_epi32(target, words, reinterpret<__m512i>(vector));
    }
#elif defined(TILEGRAD_SIMD_AVX2)
    if constexpr (sizeof(T) % 4 == 0) {
        // In pieces, since AMD's masked store takes tens of cycles.
        const std::int64_t words = count * (sizeof(T) / 4);
        if (words >= 8) return store(target, vector);
        if (words <= 0) return;
        auto* place = reinterpret_cast<float*>(target);
        __m128 rest = _mm256_castps256_ps128(reinterpret<__m256>(vector));
        if ((words & 4) != 0) {
            _mm_storeu_ps(std::exchange(place, place + 4), rest);
            rest = _mm256_extractf128_ps(reinterpret<__m256>(vector), 1);
        }
        if ((words & 2) != 0) {
            std::memcpy(std::exchange(place, place + 2), &rest, 8);
            rest = _mm_movehl_ps(rest, rest);
        }
        if ((words & 1) != 0) std::memcpy(place, &rest, 4);
        return;
    }
#endif
    for (int lane = 0; lane < lanes<T> && lane < count; ++lane) target[lane] = vector[lane];
}

/// a * b + c, in one rounding where the level can. The compiler fuses nothing by itself, so that an element
/// has the same bits wherever it falls in a block.
template <class V>
V fma(V a, V b, V c) {
    [[maybe_unused]] constexpr bool is_float = std::is_same_v<V, Vec<float>>;
    [[maybe_unused]] constexpr bool is_double = std::is_same_v<V, Vec<double>>;
#if defined(TILEGRAD_SIMD_AVX512)
    if constexpr (is_float) return _mm512_fmadd_ps(a, b, c);
    if constexpr (is_double) return _mm512_fmadd_pd(a, b, c);
#elif defined(TILEGRAD_SIMD_AVX2)
    if constexpr (is_float) return _mm256_fmadd_ps(a, b, c);
    if constexpr (is_double) return _mm256_fmadd_pd(a, b, c);
#elif !defined(__x86_64__)
    if constexpr (is_float) return vfmaq_f32(c, a, b);
    if constexpr (is_double) return vfmaq_f64(c, a, b);
#endif
    return a * b + c;
}

/// Lane i is `source[index[i]]`, for lanes of 4 or 8 bytes.
template <class V>
V permute(V source, Mask<V> index) {
#if !defined(__clang__)
    return __builtin_shuffle(source, index);
#elif defined(TILEGRAD_SIMD_BASELINE)
    V result{};
    for (int lane = 0; lane < lanes<Lane<V>>; ++lane) result[lane] = source[index[lane]];
    return result;
#else
    // Clang has no shuffle by run-time indices. A lane of 8 bytes moves as its two words.
    if constexpr (sizeof(Lane<V>) == 8) index = 2 * index + ((2 * index + 1) << 32);
#if defined(TILEGRAD_SIMD_AVX512)
    return reinterpret<V>(_mm512_permutexvar_ps(reinterpret<__m512i>(index), reinterpret<__m512>(source)));
#else
    return reinterpret<V>(_mm256_permutevar8x32_ps(reinterpret<__m256>(source), reinterpret<__m256i>(index)));
#endif
#endif
}

/// Lane i is element `Index(i)` of `low` and `high` laid end to end.
template <auto Index, class V>
V shuffle(V low, V high) {
    return [&]<int... I>(std::integer_sequence<int, I...>) {
        return __builtin_shufflevector(low, high, Index(I)...);
    }(std::make_integer_sequence<int, sizeof(V) / sizeof(Lane<V>)>());
}

/// a0 b0 a1 b1 ..., from the first halves of both if `Half` is 0 and from the second if it is 1.
template <int Half, class V>
V interleave(V a, V b) {
    constexpr int count = sizeof(V) / sizeof(Lane<V>);
    return shuffle<[](int i) { return Half * count / 2 + i / 2 + i % 2 * count; }>(a, b);
}

/// Transposes a square of vectors in place.
template <class V, int Count>
void transpose(V (&rows)[Count]) {
    static_assert(Count == sizeof(V) / sizeof(Lane<V>));
#pragma GCC unroll 6
    for (int width = 1; width < Count; width *= 2) {
        V mixed[Count];
#pragma GCC unroll 16
        for (int i = 0; i < Count / 2; ++i) {
            mixed[2 * i] = interleave<0>(rows[i], rows[i + Count / 2]);
            mixed[2 * i + 1] = interleave<1>(rows[i], rows[i + Count / 2]);
        }
#pragma GCC unroll 32
        for (int i = 0; i < Count; ++i) rows[i] = mixed[i];
    }
}

/// Combines the lanes pairwise, in a fixed order.
template <class V, class Combine, int Width = lanes<Lane<V>> / 2>
Lane<V> reduce_lanes(V vector, Combine combine) {
    if constexpr (Width == 0) {
        return vector[0];
    } else {
        const V partners = shuffle<[](int i) { return i ^ Width; }>(vector, vector);
        return reduce_lanes<V, Combine, Width / 2>(combine(vector, partners), combine);
    }
}

/// The sum of the lanes.
template <class V>
Lane<V> sum_lanes(V vector) {
    return reduce_lanes(vector, [](V a, V b) { return a + b; });
}

/// Whether a comparison holds in any lane.
template <class M>
bool any_lane(M mask) {
#if defined(TILEGRAD_SIMD_AVX512)
    return _mm512_movepi32_mask(reinterpret<__m512i>(mask)) != 0;
#elif defined(TILEGRAD_SIMD_AVX2)
    return _mm256_movemask_ps(reinterpret<__m256>(mask)) != 0;
#elif defined(__x86_64__)
    return _mm_movemask_ps(reinterpret<__m128>(mask)) != 0;
#else
    return vmaxvq_u32(reinterpret<uint32x4_t>(mask)) != 0;
#endif
}

/// The lanes that hold NaN.
template <class V>
Mask<V> is_nan(V x) {
    return x != x;  // NOLINT(misc-redundant-expression)
}

/// The lanes that hold infinity or NaN.
template <class V>
Mask<V> is_not_finite(V x) {
    return is_nan(x - x);  // NOLINT(misc-redundant-expression)
}

/// One vector of floats from 16-bit floats.
inline Vec<float> load_widened(const Float16* source) {
#if defined(TILEGRAD_SIMD_AVX512)
    return _mm512_maskz_cvtph_ps(0xFFFF, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(source)));
#elif defined(TILEGRAD_SIMD_AVX2)
    return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(source)));
#else
    return Vec<float>{source[0], source[1], source[2], source[3]};
#endif
}
inline Vec<float> load_widened(const BFloat16* source) {
    const auto halves = load<std::uint16_t, lanes<float>>(&source->bits);
    return reinterpret<Vec<float>>(__builtin_convertvector(halves, Vec<std::uint32_t>) << 16U);
}

/// One vector of floats to 16-bit floats, rounded to nearest.
inline void store_narrowed(Float16* target, Vec<float> vector) {
#if defined(TILEGRAD_SIMD_AVX512)
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(target),
                        _mm512_maskz_cvtps_ph(0xFFFF, vector, _MM_FROUND_TO_NEAREST_INT));
#elif defined(TILEGRAD_SIMD_AVX2)
    _mm_storeu_si128(reinterpret_cast<__m128i*>(target), _mm256_cvtps_ph(vector, _MM_FROUND_TO_NEAREST_INT));
#else
    for (int lane = 0; lane < lanes<float>; ++lane) target[lane] = Float16(vector[lane]);
#endif
}
inline void store_narrowed(BFloat16* target, Vec<float> vector) {
    const auto words = reinterpret<Vec<std::uint32_t>>(vector);
    const auto rounded = (words + 0x7FFFU + ((words >> 16U) & 1U)) >> 16U;
    const auto halves = (words & 0x7FFFFFFFU) > 0x7F800000U ? splat(0x7FC0U) : rounded;
    store(&target->bits, __builtin_convertvector(halves, Vec<std::uint16_t, lanes<float>>));
}

}  // namespace TILEGRAD_SIMD_LEVEL
}  // namespace tilegrad::detail::simd
