// Ways to fill a parameter in place, as in torch.nn.init. For a constant, use `Tensor::fill`.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::nn::init {

/// Uniform values in [low, high).
void uniform(const Tensor& target, double low = 0, double high = 1);
/// Normal values.
void normal(const Tensor& target, double mean = 0, double stddev = 1);
/// Normal values, of which only those in [low, high] are taken.
void trunc_normal(const Tensor& target, double mean = 0, double stddev = 1, double low = -2, double high = 2);

/// Uniform values with the variance gain^2 * 2 / (fan_in + fan_out), for a weight of shape (out, in, ...).
void xavier_uniform(const Tensor& weight, double gain = 1);
/// As `xavier_uniform`, with normal values.
void xavier_normal(const Tensor& weight, double gain = 1);

/// Which pass keeps its variance: the forward (In) or the backward (Out).
enum class Fan { In, Out };

/// Uniform values with the variance 2 / ((1 + negative_slope^2) * fan), for a weight before a (leaky) ReLU.
void kaiming_uniform(const Tensor& weight, double negative_slope = 0, Fan fan = Fan::In);
/// As `kaiming_uniform`, with normal values.
void kaiming_normal(const Tensor& weight, double negative_slope = 0, Fan fan = Fan::In);

/// Random orthonormal rows, or columns if those are fewer, times `gain`. The axes after the first count as one.
void orthogonal(const Tensor& weight, double gain = 1);

}  // namespace tilegrad::nn::init
