// The activations, each with its gradient.
#pragma once

#include <numbers>

#include "tilegrad/ops/elementwise/unary.hpp"

namespace tilegrad::detail {

struct ReluValue {
    static constexpr int inputs = 1;
    static constexpr bool integers = true;
    static auto at(auto x) { return where(x < 0, 0, x); }
};
TILEGRAD_FORMULA(ReluValue);

struct ReluGradient {
    static constexpr int inputs = 2;
    static auto at(auto dy, auto y) { return where(y <= 0, 0, dy); }
};
TILEGRAD_FORMULA(ReluGradient);

/// Unlike `clamp`, it keeps only its output, so it may write that over its input.
struct InPlaceRelu6 : UnaryFormula {
    static constexpr std::string_view name = "relu6";
    static constexpr Saves saves = save::outputs;
    static constexpr bool reuses_input = true;
    static constexpr std::array<double, 2> sample_range{-3, 9};

    static auto at(auto x) { return where(x < 0, 0, where(x > 6, 6, x)); }
    static auto gradient(const auto& dy, const auto& y) { return where(y > 0, where(y < 6, dy, 0), 0); }
};
TILEGRAD_UNARY(InPlaceRelu6);

struct LeakyRelu : UnaryFormula {
    static constexpr std::string_view name = "leaky_relu";
    static constexpr std::array options = {"negative_slope"};

    static auto at(auto x, auto slope) { return where(x > 0, x, x * slope); }
    static auto gradient(const auto& dy, const auto& x, auto slope) { return where(x > 0, dy, dy * slope); }
};
TILEGRAD_UNARY(LeakyRelu);

struct Elu : UnaryFormula {
    static constexpr std::string_view name = "elu";
    static constexpr std::array options = {"alpha", "scale"};
    static constexpr double cost = 4;

    static auto at(auto x, auto alpha, auto scale) { return where(x > 0, x, expm1(x) * alpha) * scale; }
    static auto gradient(const auto& dy, const auto& x, auto alpha, auto scale) {
        return where(x > 0, dy, dy * exp(where(x > 0, 0, x)) * alpha) * scale;
    }
};
TILEGRAD_UNARY(Elu);

struct Tanh : UnaryFormula {
    static constexpr std::string_view name = "tanh";
    static constexpr Saves saves = save::outputs;
    static constexpr double cost = 4;

    static auto at(auto x) { return tanh(x); }
    static auto gradient(const auto& dy, const auto& y) { return dy * (1 - y * y); }
};
TILEGRAD_UNARY(Tanh);

struct Sigmoid : UnaryFormula {
    static constexpr std::string_view name = "sigmoid";
    static constexpr Saves saves = save::outputs;
    static constexpr double cost = 4;

    static auto at(auto x) { return sigmoid(x); }
    static auto gradient(const auto& dy, const auto& y) { return dy * (y * (1 - y)); }
};
TILEGRAD_UNARY(Sigmoid);

struct LogSigmoid : UnaryFormula {
    static constexpr std::string_view name = "log_sigmoid";
    static constexpr double cost = 8;

    static auto at(auto x) { return log_sigmoid(x); }
    static auto gradient(const auto& dy, const auto& x) { return dy * sigmoid(-x); }
};
TILEGRAD_UNARY(LogSigmoid);

struct Softplus : UnaryFormula {
    static constexpr std::string_view name = "softplus";
    static constexpr std::array options = {"beta", "threshold"};
    static constexpr Constants sample_options{1.5, 20};
    static constexpr double cost = 8;

    static auto at(auto x, auto beta, auto threshold) {
        return where(x * beta > threshold, x, -log_sigmoid(-x * beta) / beta);
    }
    static auto gradient(const auto& dy, const auto& x, auto beta, auto threshold) {
        return where(x * beta > threshold, dy, dy * sigmoid(x * beta));
    }
};
TILEGRAD_UNARY(Softplus);

/// Beyond this, the gates of the activations below are exactly 0 or 1. So x may stop here wherever it is multiplied
/// by such a 0, which spares 0 times infinity.
constexpr int gate_saturation = 1000;

template <class V>
V not_far_below(const V& x) {
    return where(x < -gate_saturation, -gate_saturation, x);
}

template <class V>
V not_far(const V& x) {
    return not_far_below(where(x > gate_saturation, gate_saturation, x));
}

struct Gelu : UnaryFormula {
    static constexpr std::string_view name = "gelu";
    static constexpr double cost = 8;
    static constexpr bool shares_with_gradient = true;

    static Tensor distribution(const Tensor& x) { return 0.5 + 0.5 * erf(x / std::numbers::sqrt2); }
    static auto distribution(auto x) { return 0.5 * erfc(x * constant(x, -1 / std::numbers::sqrt2)); }
    static auto at(auto x) { return not_far_below(x) * distribution(not_far(x)); }
    static auto gradient(const auto& dy, const auto& input) {
        const auto x = not_far(input);
        const auto density = exp(-0.5 * x * x) * constant(x, std::numbers::inv_sqrtpi / std::numbers::sqrt2);
        return dy * (distribution(x) + x * density);
    }
};
TILEGRAD_UNARY(Gelu);

/// (1 + tanh(u)) / 2 is sigmoid(2 u), where u = sqrt(2 / pi) * (x + 0.044715 x^3).
struct TanhGelu : UnaryFormula {
    static constexpr std::string_view name = "gelu_tanh";
    static constexpr double cost = 5;
    static constexpr bool shares_with_gradient = true;
    static constexpr double linear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    static constexpr double cubic = linear * 0.044715;

    static auto distribution(const auto& x) {
        return sigmoid(x * (constant(x, linear) + constant(x, cubic) * x * x));
    }
    static auto at(auto x) { return not_far_below(x) * distribution(x); }
    static auto gradient(const auto& dy, const auto& input) {
        const auto x = not_far(input);
        const auto share = distribution(x);
        return dy * share * (1 + x * (1 - share) * (constant(x, linear) + constant(x, 3 * cubic) * x * x));
    }
};
TILEGRAD_UNARY(TanhGelu);

struct Silu : UnaryFormula {
    static constexpr std::string_view name = "silu";
    static constexpr double cost = 4;
    static constexpr bool shares_with_gradient = true;

    static auto at(auto x) { return not_far_below(x) * sigmoid(x); }
    static auto gradient(const auto& dy, const auto& x) {
        const auto share = sigmoid(x);
        return dy * share * (1 + not_far(x) * (1 - share));
    }
};
TILEGRAD_UNARY(Silu);

struct Mish : UnaryFormula {
    static constexpr std::string_view name = "mish";
    static constexpr double cost = 5;

    /// tanh(softplus(x)), from a single exponential. It is 1 long before the bound.
    static auto gate(const auto& x) {
        const auto grown = exp(where(x > 20, 20, x));
        const auto square_less_one = grown * (grown + 2);
        return square_less_one / (square_less_one + 2);
    }
    static auto at(auto x) { return not_far_below(x) * gate(x); }
    static auto gradient(const auto& dy, const auto& x) {
        const auto share = gate(x);
        return dy * (share + not_far(x) * sigmoid(x) * (1 - share * share));
    }
};
TILEGRAD_UNARY(Mish);

struct Hardsigmoid : UnaryFormula {
    static constexpr std::string_view name = "hardsigmoid";

    static auto at(auto x) { return where(x <= -3, 0, where(x >= 3, 1, (x + 3) / 6)); }
    static auto gradient(const auto& dy, const auto& x) { return where(abs(x) < 3, dy / 6, 0); }
};
TILEGRAD_UNARY(Hardsigmoid);

struct Hardswish : UnaryFormula {
    static constexpr std::string_view name = "hardswish";

    static auto at(auto x) { return not_far_below(x) * Hardsigmoid::at(x); }
    static auto gradient(const auto& dy, const auto& x) {
        return where(x <= -3, 0, where(x >= 3, dy, dy * (x / 3 + 0.5)));
    }
};
TILEGRAD_UNARY(Hardswish);

}  // namespace tilegrad::detail
