// Functions that initialize a parameter in place, as in torch.nn.init. For a constant, use `Tensor::fill`.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::nn::init {

/// Uniform values in [low, high).
void uniform(const Tensor& target, double low = 0, double high = 1);
/// Normal values.
void normal(const Tensor& target, double mean = 0, double stddev = 1);
/// Normal values, truncated to [low, high].
void trunc_normal(const Tensor& target, double mean = 0, double stddev = 1, double low = -2, double high = 2);

/// Uniform values with the variance gain^2 * 2 / (fan_in + fan_out), for a weight of shape (out, in, ...).
void xavier_uniform(const Tensor& weight, double gain = 1);
/// Normal values with the variance gain^2 * 2 / (fan_in + fan_out).
void xavier_normal(const Tensor& weight, double gain = 1);

/// PyTorch's `mode`. `In` preserves the variance in the forward pass, and `Out` in the backward pass.
enum class Fan { In, Out };

/// Uniform values with the variance 2 / ((1 + negative_slope^2) * fan), for a weight before a (leaky) ReLU.
void kaiming_uniform(const Tensor& weight, double negative_slope = 0, Fan fan = Fan::In);
/// Normal values with the variance 2 / ((1 + negative_slope^2) * fan).
void kaiming_normal(const Tensor& weight, double negative_slope = 0, Fan fan = Fan::In);

/// A random matrix with orthonormal rows, or orthonormal columns if there are fewer of those, times `gain`. The
/// axes after the first are flattened.
void orthogonal(const Tensor& weight, double gain = 1);

}  // namespace tilegrad::nn::init
