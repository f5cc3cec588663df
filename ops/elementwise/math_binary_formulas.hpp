// Powers, angles, remainders and bounds, each with its gradients.
#pragma once

#include <numbers>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/ops/elementwise/unary.hpp"

namespace tilegrad::detail {

/// What a formula for `Binary` need not state. It adds `first_gradient` and `second_gradient`, written with ops.
struct BinaryFormula {
    static constexpr int inputs = 2;
    static constexpr bool integers = true;
};

struct Pow : BinaryFormula {
    static constexpr std::string_view name = "pow";
    static constexpr double cost = 24;

    static auto at(auto base, auto exponent) { return pow(base, exponent); }
    // A slope may overflow where its product with dy does not, so both formulas work in float64. At a base of 0
    // they would multiply 0 by infinity where the limit is 0.
    static Tensor first_gradient(const Tensor& dy, const Tensor& a, const Tensor& b) {
        const Tensor base = a.to(DType::Float64);
        const Tensor exponent = b.to(DType::Float64);
        const Tensor at_zero = base == 0;
        const Tensor power = pow(where(logical_and(at_zero, exponent == 0), 1, base), exponent - 1);
        return zero_where_unused(dy.to(DType::Float64) * multiply(exponent, power, {true, true}), dy, at_zero);
    }
    static Tensor second_gradient(const Tensor& dy, const Tensor& a, const Tensor& b) {
        const Tensor exponent = b.to(DType::Float64);
        const Tensor safe = where(logical_and(a == 0, exponent >= 0), 1, a.to(DType::Float64));
        return weighted(dy.to(DType::Float64), multiply(pow(safe, exponent), log(safe), {true, true}));
    }
};
TILEGRAD_FORMULA(Pow);

/// A gradient of `Pow` in one pass. In float64 it is precise enough for float32.
template <bool OfBase>
struct PowGradient {
    static constexpr int inputs = 3;
    static constexpr double cost = Pow::cost;
    static constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

    static auto at(auto dy, auto base, auto exponent) {
        const auto power = quick_pow(base, OfBase ? exponent - 1 : exponent);
        if constexpr (OfBase) {
            return where((exponent == 0) | (power == 0) | ((dy == 0) & (base != 0)), 0, dy * exponent * power);
        } else {
            const auto is_flat = (power == 0) | (base == 1) | ((base == 0) & (exponent == 0));
            return where((dy == 0) | is_flat, 0, dy * power * where(base < 0, not_a_number, log(abs(base))));
        }
    }
};
TILEGRAD_FORMULA(PowGradient<true>);
TILEGRAD_FORMULA(PowGradient<false>);

/// An operand in the dtype that its op was computed in, since a quotient may overflow 16 bits.
inline Tensor as_computed(const Tensor& operand, const Tensor& dy) { return operand.to(compute_dtype(dy.dtype())); }

struct Atan2 {
    static constexpr std::string_view name = "atan2";
    static constexpr int inputs = 2;
    static constexpr double cost = 10;

    static auto at(auto y, auto x) {
        const auto is_steep = abs(y) > abs(x);
        const auto slope = where(is_steep, abs(x), abs(y)) / where(is_steep, abs(y), abs(x));
        const auto flat = atan(where(abs(x) == abs(y), where(x == 0, constant(x, 0), 1), slope));
        const auto acute = where(is_steep, constant(x, std::numbers::pi / 2) - flat, flat);
        const auto is_left = with_sign_of(x, constant(x, 1)) < 0;
        return with_sign_of(y, where(is_left, constant(x, std::numbers::pi) - acute, acute));
    }
    /// x / (x^2 + y^2), from shares of the larger, whose square may overflow.
    static Tensor first_gradient(const Tensor& dy, const Tensor& y, const Tensor& x) {
        const Tensor up = as_computed(y, dy);
        const Tensor across = as_computed(x, dy);
        const Tensor larger = maximum(abs(up.detach()), abs(across.detach()));
        const Tensor is_flat = (larger == 0) | isinf(larger);
        const Tensor scale = where(is_flat, 1, larger);
        const Tensor cosine = where(is_flat, 0, across) / scale;
        const Tensor sine = where(is_flat, 1, up) / scale;
        return weighted(widened(dy), cosine / (square(cosine) + square(sine)) / scale);
    }
    static Tensor second_gradient(const Tensor& dy, const Tensor& y, const Tensor& x) {
        return -first_gradient(dy, x, y);
    }
};
TILEGRAD_FORMULA(Atan2);

struct LogAddExp {
    static constexpr std::string_view name = "logaddexp";
    static constexpr int inputs = 2;
    static constexpr double cost = 10;

    static auto at(auto a, auto b) { return where(a < b, b, a) + log1p(exp(where(a == b, 0, -abs(a - b)))); }
    /// Equal infinities share it evenly.
    static Tensor first_gradient(const Tensor& dy, const Tensor& a, const Tensor& b) {
        const Tensor lead = where((a == b) & isinf(a), 0, as_computed(a, dy) - as_computed(b, dy));
        return weighted(widened(dy), sigmoid(lead));
    }
    static Tensor second_gradient(const Tensor& dy, const Tensor& a, const Tensor& b) {
        return first_gradient(dy, b, a);
    }
};
TILEGRAD_FORMULA(LogAddExp);

struct Fmod : BinaryFormula {
    static constexpr std::string_view name = "fmod";
    static constexpr double cost = 24;

    static auto at(auto a, auto b) { return fmod(a, b); }
    static Tensor first_gradient(const Tensor& dy, const Tensor& /*a*/, const Tensor& /*b*/) { return dy; }
    static Tensor second_gradient(const Tensor& dy, const Tensor& a, const Tensor& b) {
        return -weighted(widened(dy), trunc(as_computed(a, dy) / as_computed(b, dy)));
    }
};
TILEGRAD_FORMULA(Fmod);

struct Remainder : Fmod {
    static constexpr std::string_view name = "remainder";

    static auto at(auto a, auto b) { return remainder(a, b); }
    static Tensor second_gradient(const Tensor& dy, const Tensor& a, const Tensor& b) {
        return -weighted(widened(dy), floor_divide(as_computed(a, dy), as_computed(b, dy)));
    }
};
TILEGRAD_FORMULA(Remainder);

struct FloorDivide : BinaryFormula {
    static constexpr std::string_view name = "floor_divide";
    static constexpr double cost = 24;

    static auto at(auto a, auto b) { return floor_divide(a, b); }
    static Tensor first_gradient(const Tensor& dy, const Tensor& /*a*/, const Tensor& /*b*/) {
        return zeros_like(dy);
    }
    static constexpr auto second_gradient = first_gradient;
};
TILEGRAD_FORMULA(FloorDivide);

template <bool Largest>
struct Bound : BinaryFormula {
    static constexpr std::string_view name = Largest ? "maximum" : "minimum";

    static auto loses(const auto& a, const auto& b) { return Largest ? a < b : a > b; }
    static auto at(auto a, auto b) { return where(loses(a, b) | is_nan(b), b, a); }
    static Tensor first_gradient(const Tensor& dy, const Tensor& a, const Tensor& b) {
        return where(loses(a, b), 0, where(a == b, dy / 2, dy));
    }
    static Tensor second_gradient(const Tensor& dy, const Tensor& a, const Tensor& b) {
        return first_gradient(dy, b, a);
    }
};
TILEGRAD_FORMULA(Bound<true>);
TILEGRAD_FORMULA(Bound<false>);

struct Clamp : UnaryFormula {
    static constexpr std::string_view name = "clamp";
    static constexpr std::array options = {"low", "high"};
    static constexpr Constants sample_options{-1, 2};

    static auto at(auto x, auto low, auto high) { return Bound<false>::at(Bound<true>::at(x, low), high); }
    static auto gradient(const auto& dy, const auto& x, auto low, auto high) {
        return where(x > low, where(x < high, dy, 0), 0);
    }
};
TILEGRAD_UNARY(Clamp);

}  // namespace tilegrad::detail
