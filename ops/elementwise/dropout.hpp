// Ops that draw from this thread's random numbers.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// Zeroes each element with probability `p`, and divides the rest by 1 - p. Outside training it returns `x`.
Tensor dropout(const Tensor& x, double p = 0.5, bool training = true);
/// As `dropout`, for whole channels of `x` (N, C, ...): PyTorch's `dropout1d` to `dropout3d`.
Tensor channel_dropout(const Tensor& x, double p = 0.5, bool training = true);
/// As `dropout`, for whole samples of `x` (N, ...): stochastic depth.
Tensor drop_path(const Tensor& x, double p, bool training = true);

/// Draws `count` int64 positions of the last axis, each as likely as its share of the non-negative `weights`.
Tensor multinomial(const Tensor& weights, std::int64_t count = 1, bool replacement = false);

namespace detail {
/// Dropout with given uniform `noise`: it drops where that is below `p`.
Tensor drop_below(const Tensor& x, const Tensor& noise, double p);
}  // namespace detail

}  // namespace tilegrad
