#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// The sum of all elements, as a 0-D tensor. Integers and bools give int64.
Tensor sum(const Tensor& x);
/// The sum over `axes`, which stay with length 1 if `keep_axes`. No axes means all, as in PyTorch.
Tensor sum(const Tensor& x, const Ints& axes, bool keep_axes = false);

/// The mean of all elements, as a 0-D tensor. Integers and bools give float32.
Tensor mean(const Tensor& x);
/// The mean over `axes`, which stay with length 1 if `keep_axes`. No axes means all, as in PyTorch.
Tensor mean(const Tensor& x, const Ints& axes, bool keep_axes = false);

/// Sums `x` down to a `shape` that broadcasts to its own. Backward rules undo broadcasting with it.
Tensor sum_to(const Tensor& x, const Shape& shape);

}  // namespace tilegrad
