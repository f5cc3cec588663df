#include "tilegrad/ops/elementwise/activation.hpp"

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/ops/elementwise/activation_formulas.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail {
namespace {

/// Passes `x` where `gate` is not at most zero. It is the backward of relu, and its own.
struct ReluGate {
    static constexpr std::string_view name = "relu_backward";
    static constexpr Saves saves = save::input(1);
    bool reuse_input = false;

    Tensor forward(const Tensor& x, const Tensor& gate) const {
        return map<ReluGradient>(name, {.reuse_first = reuse_input}, x, gate);
    }
    static void backward(BackwardStep& step) {
        if (step.needs(0)) step.give(0, run_op(ReluGate{}, step.dy(), step.input(1)));
    }
    static Samples samples() {
        return {{[](const Tensors& x) { return run_op(ReluGate{}, x[0], x[1]); },
                 {sample_values({3, 7}), sample_values({3, 7})}}};
    }
};

struct Relu {
    static constexpr std::string_view name = "relu";
    static constexpr Saves saves = save::outputs;
    bool reuse_input = false;

    Tensor forward(const Tensor& x) const { return map<ReluValue>(name, {.reuse_first = reuse_input}, x); }
    static void backward(BackwardStep& step) {
        step.give(0, run_op(ReluGate{.reuse_input = true}, step.dy(), step.output()));
    }
    static Samples samples() {
        return {{[](const Tensors& x) { return relu(x[0]); }, {sample_values({2, 3, 4, 5})}}};
    }
};

}  // namespace

Tensor relu6_in_place(Tensor&& x) {
    return is_floating(x.dtype()) ? run_unary<InPlaceRelu6>(Tensor(std::move(x))) : relu6(x);
}

TILEGRAD_REGISTER_OPS(activation, Relu, ReluGate, Unary<InPlaceRelu6>, Unary<LeakyRelu>, Unary<Elu>, Unary<Tanh>,
                      Unary<Sigmoid>, Unary<LogSigmoid>, Unary<Softplus>, Unary<Gelu>, Unary<TanhGelu>, Unary<Silu>,
                      Unary<Mish>, Unary<Hardsigmoid>, Unary<Hardswish>);

}  // namespace tilegrad::detail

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
