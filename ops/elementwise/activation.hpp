// Activation functions, with PyTorch's defaults. Integer inputs give float32, except in `relu` and `relu6`.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// max(x, 0). If `x` is a temporary, its memory may be reused for the result.
Tensor relu(const Tensor& x);
Tensor relu(Tensor&& x);
/// min(max(x, 0), 6).
Tensor relu6(const Tensor& x);
/// x where it is positive, else `negative_slope` * x.
Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01);
/// `leaky_relu` with learnable slopes. `weight` holds a single slope, or one per channel (axis 1).
Tensor prelu(const Tensor& x, const Tensor& weight);
/// x where it is positive, else `alpha` * (exp(x) - 1).
Tensor elu(const Tensor& x, double alpha = 1);
/// The scaled `elu` of self-normalizing networks.
Tensor selu(const Tensor& x);

/// The hyperbolic tangent.
Tensor tanh(const Tensor& x);
/// 1 / (1 + exp(-x)).
Tensor sigmoid(const Tensor& x);
/// log(sigmoid(x)), computed without overflow: PyTorch's `logsigmoid`.
Tensor log_sigmoid(const Tensor& x);
/// log(1 + exp(beta * x)) / beta, and x itself where beta * x is above `threshold`.
Tensor softplus(const Tensor& x, double beta = 1, double threshold = 20);

/// Whether `gelu` is exact or uses the tanh approximation.
enum class GeluApproximation { None, Tanh };
/// x times the standard normal cumulative distribution function at x.
Tensor gelu(const Tensor& x, GeluApproximation approximation = GeluApproximation::None);
/// x * sigmoid(x), also called swish.
Tensor silu(const Tensor& x);
/// x * tanh(softplus(x)).
Tensor mish(const Tensor& x);
/// The gated linear unit: splits `x` along `axis` into halves a and b, and returns a * sigmoid(b).
Tensor glu(const Tensor& x, std::int64_t axis = -1);

/// Clamps `x` to [low, high]. `low` must not exceed `high`.
Tensor hardtanh(const Tensor& x, Number low = -1, Number high = 1);
/// relu6(x + 3) / 6.
Tensor hardsigmoid(const Tensor& x);
/// x * hardsigmoid(x).
Tensor hardswish(const Tensor& x);

namespace detail {
Tensor relu6_in_place(Tensor&& x);
}  // namespace detail

}  // namespace tilegrad
