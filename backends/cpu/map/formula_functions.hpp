// What formulas may use, on vectors: the functions of framework/formula/expression.hpp that math.hpp lacks.
#pragma once

#include <cmath>

#include "tilegrad/backends/cpu/simd/math.hpp"

namespace tilegrad::detail::simd {
inline namespace TILEGRAD_SIMD_LEVEL {

template <Vector V>
V where(Mask<V> condition, V a, V b) {
    return condition ? a : b;
}
template <Vector V>
V where(Mask<V> condition, V a, double b) {
    return condition ? a : filled<V>(b);
}
template <Vector V>
V where(Mask<V> condition, double a, V b) {
    return condition ? filled<V>(a) : b;
}

template <Vector V>
V constant(V /*model*/, double value) {
    return filled<V>(value);
}

template <Vector V>
Mask<V> is_normal(V x) {
    using Limits = std::numeric_limits<Lane<V>>;
    return (abs(x) >= Limits::min()) & (abs(x) <= Limits::max());
}

/// `function` of each pair of lanes, for what has no exact form on vectors.
template <Vector V>
V lane_by_lane(V a, V b, auto function) {
    for (int lane = 0; lane < lanes<Lane<V>>; ++lane) a[lane] = function(a[lane], b[lane]);
    return a;
}

template <Vector V>
V bitwise_and(V a, V b) {
    if constexpr (holds_integers<V>) return a & b;
    return V{};
}

/// Wraps around on overflow. A negative exponent gives the fraction, rounded toward zero.
inline std::int64_t integer_power(std::int64_t base, std::int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    std::uint64_t result = 1;
    auto factor = static_cast<std::uint64_t>(base);
    for (auto bits = static_cast<std::uint64_t>(exponent); bits != 0; bits >>= 1U, factor *= factor) {
        if ((bits & 1U) != 0) result *= factor;
    }
    return static_cast<std::int64_t>(result);
}

/// The power, given `result` = exp(exponent * log |base|).
template <Vector V>
V with_special_cases(V result, V base, V exponent) {
    const auto whole = round(exponent) == exponent;
    result = (whole & (round(exponent / 2) != exponent / 2)) ? with_sign_of(base, result) : result;
    const auto ordinary = ~is_nan(result) & (whole | (base >= 0));
    if (!any_lane(~ordinary)) return result;
    return ordinary ? result : lane_by_lane(base, exponent, [](auto x, auto y) { return std::pow(x, y); });
}

/// exp(exponent * log |base|) in float64, which is precise enough that pow(2, 10) is exactly 1024.
inline Vec<float> float_power(Vec<float> base, Vec<float> exponent) {
    const Vec<float> result = [&]<int... I>(std::integer_sequence<int, I...>) {
        constexpr int half = lanes<double>;
        const auto low = exp(Vec<double>{exponent[I]...} * log(abs(Vec<double>{base[I]...})));
        const auto high = exp(Vec<double>{exponent[half + I]...} * log(abs(Vec<double>{base[half + I]...})));
        return Vec<float>{static_cast<float>(low[I])..., static_cast<float>(high[I])...};
    }(std::make_integer_sequence<int, lanes<double>>());
    return with_special_cases(result, base, exponent);
}

/// Integer division by 0 is refused before any kernel runs, but the lanes past the end of a row hold zeros.
template <Vector V>
V fmod(V a, V b) {
    if constexpr (holds_integers<V>) {
        return a % (b == 0 || b == -1 ? 1 : b);
    } else {
        return lane_by_lane(a, b, [](auto x, auto y) { return std::fmod(x, y); });
    }
}

/// Where the floor of a / b is one below its truncation, given what the truncation leaves.
template <Vector V>
Mask<V> rounds_further(V rest, V b) {
    return (rest != 0) & ((rest < 0) != (b < 0));
}

template <Vector V>
V remainder(V a, V b) {
    const V rest = fmod(a, b);
    return rounds_further(rest, b) ? rest + b : rest;
}

template <Vector V>
V floor_divide(V a, V b) {
    const V rest = fmod(a, b);
    V truncated;
    if constexpr (holds_integers<V>) {
        truncated = b == -1 ? -a : a / (b == 0 || b == -1 ? 1 : b);
    } else {
        truncated = b == 0 ? a / b : round((a - rest) / b);
    }
    return rounds_further(rest, b) ? truncated - 1 : truncated;
}

template <Vector V>
V pow(V base, V exponent) {
    if constexpr (holds_integers<V>) {
        return lane_by_lane(base, exponent, integer_power);
    } else if constexpr (holds_floats<V>) {
        return float_power(base, exponent);
    } else {
        return lane_by_lane(base, exponent, [](double x, double y) { return std::pow(x, y); });
    }
}

template <Vector V>
V quick_pow(V base, V exponent) {
    return with_special_cases(exp(exponent * log(abs(base))), base, exponent);
}

template <Vector V>
V pow_by_constant(V x, V power) {
    if (power[0] == 0) return filled<V>(1);
    if (power[0] == 1) return x;
    if (power[0] == 2) return x * x;
    if (power[0] == -1) return 1 / x;
    if (power[0] == 0.5) return sqrt(x);
    return exp(power * log(x));
}

}  // namespace TILEGRAD_SIMD_LEVEL
}  // namespace tilegrad::detail::simd
