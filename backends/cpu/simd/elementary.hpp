// The functions on vectors that training spends its time in. They have no branches, stay within 4 units in the
// last place, and compile quickly. The rarer ones come from xsimd, in math.hpp.
#pragma once

#include <array>
#include <limits>
#include <numbers>

#include "tilegrad/backends/cpu/simd/vec.hpp"

namespace tilegrad::detail::simd {
inline namespace TILEGRAD_SIMD_LEVEL {

/// A `Vec`, as opposed to a Tensor, for which most of these names exist too.
template <class V>
concept Vector = !std::is_class_v<V> && std::is_arithmetic_v<Lane<V>>;

template <class V>
inline constexpr bool holds_integers = std::is_integral_v<Lane<V>>;
template <class V>
inline constexpr bool holds_floats = std::is_same_v<Lane<V>, float>;
template <class V>
inline constexpr int fraction_bits = std::numeric_limits<Lane<V>>::digits - 1;
template <class T>
inline constexpr T infinity = std::numeric_limits<T>::infinity();

/// `value`, rounded to the element type of `V`, in every lane.
template <Vector V>
V filled(double value) {
    return splat(static_cast<Lane<V>>(value));
}

/// As `load_first`, for a `count` that may exceed the lanes.
template <class T>
Vec<T> load_some(const T* source, std::int64_t count) {
    return count >= lanes<T> ? load(source) : load_first(source, count);
}

/// Up to `count` elements as float64, and zeros.
template <class T>
Vec<double> load_wide(const T* source, std::int64_t count) {
    if (count >= lanes<double>) {
        return [&]<int... I>(std::integer_sequence<int, I...>) {
            return Vec<double>{source[I]...};
        }(std::make_integer_sequence<int, lanes<double>>());
    }
    const Vec<T> first = load_first(source, count);
    return [&]<int... I>(std::integer_sequence<int, I...>) {
        return Vec<double>{first[I]...};
    }(std::make_integer_sequence<int, lanes<double>>());
}

/// As `store_first`, for a `count` that may exceed the lanes.
template <class T>
void store_some(T* target, Vec<T> vector, std::int64_t count) {
    if (count >= lanes<T>) return store(target, vector);
    store_first(target, vector, count);
}

/// The magnitude.
template <Vector V>
V abs(V x) {
    if constexpr (holds_integers<V>) {
        return x < 0 ? -x : x;
    } else {
        return reinterpret<V>(reinterpret<Mask<V>>(x) & ~reinterpret<Mask<V>>(filled<V>(-0.0)));
    }
}

/// `magnitude`, which has no sign, with that of `x`.
template <Vector V>
V with_sign_of(V x, V magnitude) {
    const auto sign = reinterpret<Mask<V>>(x) & reinterpret<Mask<V>>(filled<V>(-0.0));
    return reinterpret<V>(reinterpret<Mask<V>>(magnitude) | sign);
}

/// -1, 0 or 1.
template <Vector V>
V sign(V x) {
    return x > 0 ? filled<V>(1) : (x < 0 ? filled<V>(-1) : V{});
}

/// The nearest integer, and the even one of two.
template <Vector V>
V round(V x) {
    // From here on, neighbouring values are 1 apart, so the sum does the rounding.
    const V whole = filled<V>(1ULL << fraction_bits<V>);
    return abs(x) < whole ? with_sign_of(x, (abs(x) + whole) - whole) : x;
}

/// The nearest integer that is not larger.
template <Vector V>
V floor(V x) {
    const V nearest = round(x);
    return nearest > x ? nearest - 1 : nearest;
}

/// The sum of coefficients[i] * x^i.
template <Vector V, std::size_t Count>
V polynomial(V x, const std::array<double, Count>& coefficients) {
    V sum = filled<V>(coefficients[Count - 1]);
#pragma GCC unroll 16
    for (std::size_t i = Count - 1; i > 0; --i) sum = fma(sum, x, filled<V>(coefficients[i - 1]));
    return sum;
}

/// log(2) in two parts. The first has so few bits that its product with an exponent is exact.
inline constexpr double ln2_head = 0x1.62e4p-1;
inline constexpr double ln2_tail = 1.42860682030941723212e-6;

/// A small integer that is added to this value shows in the low bits of the sum.
template <Vector V>
V integer_anchor() {
    return filled<V>(3ULL << (fraction_bits<V> - 1));
}

/// 2^exponent, for an exponent of normal numbers.
template <Vector V>
V power_of_two(Mask<V> exponent) {
    return reinterpret<V>((exponent << fraction_bits<V>)+reinterpret<Mask<V>>(filled<V>(1)));
}

/// Splits exp(x) into 2^exponent * (1 + rest), and returns the rest.
template <Vector V>
V split_exp(V x, Mask<V>& exponent) {
    const V anchored = fma(x, filled<V>(std::numbers::log2e), integer_anchor<V>());
    exponent = reinterpret<Mask<V>>(anchored) - reinterpret<Mask<V>>(integer_anchor<V>());
    const V twos = anchored - integer_anchor<V>();
    const V small = fma(twos, filled<V>(-ln2_tail), fma(twos, filled<V>(-ln2_head), x));
    constexpr auto taylor = [] {
        std::array<double, holds_floats<V> ? 6 : 12> terms{0.5};
        for (std::size_t i = 1; i < terms.size(); ++i) terms[i] = terms[i - 1] / static_cast<double>(i + 2);
        return terms;
    }();
    return fma(polynomial(small, taylor), small * small, small);
}

/// e to the power x.
template <Vector V>
V exp(V x) {
    const V limit = filled<V>(holds_floats<V> ? 104 : 746);
    // Masked scores are common, and a product that underflows is slow on some processors.
    const auto vanishes = x < -limit;
    Mask<V> exponent;
    const V rest = split_exp(vanishes ? V{} : (x > limit ? limit : x), exponent);
    // Two steps reach both the subnormal numbers and infinity.
    const auto half = exponent >> 1;
    return vanishes ? V{} : (rest + 1) * power_of_two<V>(half) * power_of_two<V>(exponent - half);
}

/// As `exp` for x <= 0, in half the time. A result that would be subnormal is 0.
template <Vector V>
V exp_below_zero(V x) {
    Mask<V> exponent;
    const V rest = split_exp(x, exponent);
    const V scale = power_of_two<V>(exponent);
    return x < (holds_floats<V> ? -87 : -708) ? V{} : fma(scale, rest, scale);
}

/// Beyond this, exp(x) and 1 are too far apart to show in each other's sum.
inline constexpr int exp_saturation = 40;

/// exp(x) - 1, for a magnitude of at most `exp_saturation`.
template <Vector V>
V bounded_expm1(V x) {
    Mask<V> exponent;
    const V rest = split_exp(x, exponent);
    const V scale = power_of_two<V>(exponent);
    return fma(scale, rest, scale - 1);
}

/// exp(x) - 1.
template <Vector V>
V expm1(V x) {
    const auto saturated = abs(x) > exp_saturation;
    return saturated ? exp(x) - 1 : bounded_expm1(saturated ? V{} : x);
}

/// The hyperbolic tangent.
template <Vector V>
V tanh(V x) {
    const V twice = abs(x + x);
    const V grown = bounded_expm1(twice > exp_saturation ? filled<V>(exp_saturation) : twice);
    return with_sign_of(x, grown / (grown + 2));
}

/// 1 / (1 + exp(-x)).
template <Vector V>
V sigmoid(V x) {
    const V small = exp(-abs(x));
    return (x < 0 ? small : 1) / (1 + small);
}

/// The natural logarithm.
template <Vector V>
V log(V x) {
    using Limits = std::numeric_limits<Lane<V>>;
    const auto subnormal = x < Limits::min();
    const auto bits = reinterpret<Mask<V>>(abs(subnormal ? x * filled<V>(0x1p60) : x));
    // x = 2^exponent * (1 + rest), with 1 + rest between sqrt(1/2) and sqrt(2).
    const auto exponent = (bits - reinterpret<Mask<V>>(filled<V>(std::numbers::sqrt2 / 2))) >> fraction_bits<V>;
    const V rest = reinterpret<V>(bits - (exponent << fraction_bits<V>)) - 1;
    const V twos = reinterpret<V>(reinterpret<Mask<V>>(integer_anchor<V>()) + exponent) - integer_anchor<V>() -
                   (subnormal ? filled<V>(60) : V{});
    // log(1 + rest) = 2 atanh(ratio), whose first term, 2 ratio, is rest - ratio * rest.
    constexpr auto atanh_series = [] {
        std::array<double, holds_floats<V> ? 4 : 10> terms{};
        for (std::size_t i = 0; i < terms.size(); ++i) terms[i] = 2 / static_cast<double>(2 * i + 3);
        return terms;
    }();
    const V ratio = rest / (rest + 2);
    const V squared = ratio * ratio;
    const V near_one = fma(ratio, fma(polynomial(squared, atanh_series), squared, -rest), rest);
    const V result = fma(twos, filled<V>(ln2_head), fma(twos, filled<V>(ln2_tail), near_one));
    const V outside = x == 0 ? splat(-Limits::infinity()) : splat(Limits::quiet_NaN());
    return x > 0 ? (x < Limits::infinity() ? result : x) : outside;
}

/// log(1 + x).
template <Vector V>
V log1p(V x) {
    const V sum = 1 + x;
    // The quotient takes back what the sum lost to rounding.
    return sum == 1 || x == infinity<Lane<V>> ? x : log(sum) * (x / (sum - 1));
}

/// log(1 / (1 + exp(-x))).
template <Vector V>
V log_sigmoid(V x) {
    return (x > 0 ? V{} : x) - log1p(exp(-abs(x)));
}

}  // namespace TILEGRAD_SIMD_LEVEL
}  // namespace tilegrad::detail::simd
