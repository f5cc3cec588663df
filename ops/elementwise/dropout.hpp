// Ops that use this thread's random number generator.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// Zeroes each element with probability `p`, and divides the rest by 1 - p. If `training` is false, it returns `x`.
Tensor dropout(const Tensor& x, double p = 0.5, bool training = true);
/// Dropout of whole channels of `x` (N, C, ...): PyTorch's `dropout1d` to `dropout3d`.
Tensor channel_dropout(const Tensor& x, double p = 0.5, bool training = true);
/// Dropout of whole samples of `x` (N, ...), also called stochastic depth.
Tensor drop_path(const Tensor& x, double p, bool training = true);

/// Draws `count` int64 indices along the last axis, with probabilities proportional to the non-negative `weights`.
Tensor multinomial(const Tensor& weights, std::int64_t count = 1, bool replacement = false);

namespace detail {
/// Dropout with given uniform `noise`: it drops where that is below `p`.
Tensor drop_below(const Tensor& x, const Tensor& noise, double p);
}  // namespace detail

}  // namespace tilegrad
