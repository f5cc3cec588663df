// Helpers for kernels that hold several vectors at once and move lanes between them.
#pragma once

#include "tilegrad/backends/cpu/simd/vec.hpp"

namespace tilegrad::detail::simd {
inline namespace TILEGRAD_SIMD_LEVEL {

/// The lanes of a vector of any width.
template <class V>
inline constexpr int lane_count = sizeof(V) / sizeof(Lane<V>);

/// Calls `body.template operator()<I>()` for each I below `Count`, so that arrays indexed by I stay in registers.
template <int Count, class Body>
void unrolled(const Body& body) {
    [&]<int... I>(std::integer_sequence<int, I...>) {
        (body.template operator()<I>(), ...);
    }(std::make_integer_sequence<int, Count>());
}

/// Every second lane of `a` from `FirstA`, and of `b` from `FirstB`. No lane leaves its 16 bytes, which makes this
/// one cheap instruction; `unscramble` gives the order a, then b.
template <int FirstA, int FirstB, class V>
V scrambled_alternates(V a, V b) {
    return shuffle<[](int i) {
        constexpr int half = 8 / sizeof(Lane<V>);
        const int lane = i / (2 * half) * 2 * half + i % half * 2;
        return i / half % 2 == 0 ? lane + FirstA : lane_count<V> + lane + FirstB;
    }>(a, b);
}

/// Puts the lanes of `scrambled_alternates` in order.
template <class V>
V unscramble(V vector) {
    constexpr int count = sizeof(V) / sizeof(double);
    const auto words = reinterpret<Vec<double, count>>(vector);
    return reinterpret<V>(shuffle<[](int i) { return 2 * i % count + 2 * i / count; }>(words, words));
}

/// The even lanes of `a` and `b` if `Parity` is 0, and the odd ones if it is 1. It undoes `interleave`.
template <int Parity, class V>
V deinterleave(V a, V b) {
    return unscramble(scrambled_alternates<Parity, Parity>(a, b));
}

}  // namespace TILEGRAD_SIMD_LEVEL
}  // namespace tilegrad::detail::simd
