#include "tilegrad/ops/elementwise/activation.hpp"

#include <numbers>

#include "tilegrad/framework/simd/math.hpp"
#include "tilegrad/ops/elementwise/unary.hpp"

namespace tilegrad::detail {

/// Passes `x` where `gate` is not at most zero. It is the backward of relu, and its own.
struct ReluGate {
    static constexpr std::string_view name = "relu_backward";
    static constexpr Saves saves = save::input(1);
    static constexpr int inputs = 2;
    bool reuse_input = false;

    static auto at(auto x, auto gate) { return gate <= 0 ? 0 : x; }
    Tensor forward(const Tensor& x, const Tensor& gate) const {
        return map<ReluGate>(name, {.reuse_first = reuse_input}, x, gate);
    }
    static void backward(BackwardStep& step) {
        if (step.needs(0)) step.give(0, run_op(ReluGate{}, step.dy(), step.input(1)));
    }
    static Samples samples() {
        return {{[](const Tensors& x) { return run_op(ReluGate{}, x[0], x[1]); },
                 {sample_values({3, 7}), sample_values({3, 7})}}};
    }
};
TILEGRAD_FORMULA(ReluGate);

struct Relu {
    static constexpr std::string_view name = "relu";
    static constexpr Saves saves = save::outputs;
    static constexpr int inputs = 1;
    static constexpr bool integers = true;
    bool reuse_input = false;

    static auto at(auto x) { return x < 0 ? 0 : x; }
    Tensor forward(const Tensor& x) const { return map<Relu>(name, {.reuse_first = reuse_input}, x); }
    static void backward(BackwardStep& step) {
        step.give(0, run_op(ReluGate{.reuse_input = true}, step.dy(), step.output()));
    }
    static Samples samples() {
        return {{[](const Tensors& x) { return relu(x[0]); }, {sample_values({2, 3, 4, 5})}}};
    }
};
TILEGRAD_FORMULA(Relu);

struct LeakyRelu : UnaryFormula {
    static constexpr std::string_view name = "leaky_relu";
    static constexpr std::array options = {"negative_slope"};

    static auto at(auto x, auto slope) { return x > 0 ? x : x * slope; }
    static auto gradient(const auto& dy, const auto& x, auto slope) { return where(x > 0, dy, dy * slope); }
};
TILEGRAD_UNARY(LeakyRelu);

struct Elu : UnaryFormula {
    static constexpr std::string_view name = "elu";
    static constexpr std::array options = {"alpha", "scale"};
    static constexpr double cost = 4;

    static auto at(auto x, auto alpha, auto scale) { return (x > 0 ? x : expm1(x) * alpha) * scale; }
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
        return x * beta > threshold ? x : -log_sigmoid(-x * beta) / beta;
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

    static Tensor distribution(const Tensor& x) { return 0.5 + 0.5 * erf(x / std::numbers::sqrt2); }
    static auto distribution(Vector auto x) { return 0.5 * erfc(x * constant(x, -1 / std::numbers::sqrt2)); }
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

    static auto at(auto x) { return x <= -3 ? 0 : (x >= 3 ? 1 : (x + 3) / 6); }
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

#ifdef TILEGRAD_SIMD_BASELINE
TILEGRAD_REGISTER_OPS(activation, Relu, ReluGate, Unary<LeakyRelu>, Unary<Elu>, Unary<Tanh>, Unary<Sigmoid>,
                      Unary<LogSigmoid>, Unary<Softplus>, Unary<Gelu>, Unary<TanhGelu>, Unary<Silu>, Unary<Mish>,
                      Unary<Hardsigmoid>, Unary<Hardswish>);
#endif

}  // namespace tilegrad::detail

#ifdef TILEGRAD_SIMD_BASELINE
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad {

using detail::run_unary;

Tensor relu(const Tensor& x) { return run_op(detail::Relu{}, x); }
Tensor relu(Tensor&& x) { return run_op(detail::Relu{.reuse_input = true}, Tensor(std::move(x))); }
Tensor relu6(const Tensor& x) { return hardtanh(x, 0, 6); }
Tensor leaky_relu(const Tensor& x, double negative_slope) {
    return run_unary<detail::LeakyRelu>(x, {negative_slope});
}
Tensor elu(const Tensor& x, double alpha) { return run_unary<detail::Elu>(x, {alpha, 1}); }
Tensor selu(const Tensor& x) { return run_unary<detail::Elu>(x, {1.6732632423543772, 1.0507009873554805}); }
Tensor tanh(const Tensor& x) { return run_unary<detail::Tanh>(x); }
Tensor sigmoid(const Tensor& x) { return run_unary<detail::Sigmoid>(x); }
Tensor log_sigmoid(const Tensor& x) { return run_unary<detail::LogSigmoid>(x); }
Tensor silu(const Tensor& x) { return run_unary<detail::Silu>(x); }
Tensor mish(const Tensor& x) { return run_unary<detail::Mish>(x); }
Tensor hardsigmoid(const Tensor& x) { return run_unary<detail::Hardsigmoid>(x); }
Tensor hardswish(const Tensor& x) { return run_unary<detail::Hardswish>(x); }

Tensor prelu(const Tensor& x, const Tensor& weight) {
    const std::int64_t channels = x.rank() < 2 ? 1 : x.size(1);
    detail::require(weight.rank() <= 1 && (weight.numel() == 1 || weight.numel() == channels), "prelu",
                    "the weight has shape {}, but an input of shape {} takes 1 or {} slopes", weight.shape(),
                    x.shape(), channels);
    Shape per_channel(x.rank(), 1);
    if (x.rank() >= 2) per_channel[1] = weight.numel();
    return where(x > 0, x, x * reshape(weight, per_channel));
}

Tensor softplus(const Tensor& x, double beta, double threshold) {
    detail::require(beta != 0, "softplus", "beta must not be 0");
    return run_unary<detail::Softplus>(x, {beta, threshold});
}

Tensor gelu(const Tensor& x, GeluApproximation approximation) {
    return approximation == GeluApproximation::Tanh ? run_unary<detail::TanhGelu>(x) : run_unary<detail::Gelu>(x);
}

Tensor glu(const Tensor& x, std::int64_t axis) {
    const std::int64_t length = x.size(detail::checked_axis("glu", axis, x.rank()));
    detail::require(length % 2 == 0, "glu", "axis {} of shape {} must have an even length", axis, x.shape());
    const Tensors halves = split(detail::widened(x), {length / 2, length / 2}, axis);
    return (halves[0] * sigmoid(halves[1])).to(detail::floating_dtype(x.dtype()));
}

Tensor hardtanh(const Tensor& x, Number low, Number high) {
    detail::require(low.real() <= high.real(), "hardtanh", "low is {}, but must not be above high, which is {}",
                    low.real(), high.real());
    return clamp(x, low, high);
}

}  // namespace tilegrad
#endif
