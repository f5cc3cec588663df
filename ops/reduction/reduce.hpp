#pragma once

#include <string_view>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// The sum of all elements, as a 0-D tensor. Integers and bools give int64.
Tensor sum(const Tensor& x);
/// The sum over `axes`, or over all axes if the list is empty. With `keep_axes` (PyTorch's `keepdim`), they are
/// kept with length 1.
Tensor sum(const Tensor& x, const Ints& axes, bool keep_axes = false);

/// The mean of all elements, as a 0-D tensor. Integers and bools give float32.
Tensor mean(const Tensor& x);
/// The mean over `axes`, or over all axes if the list is empty. With `keep_axes`, they are kept with length 1.
Tensor mean(const Tensor& x, const Ints& axes, bool keep_axes = false);

/// Sums `x` down to `shape`, which must broadcast to the shape of `x`: PyTorch's `sum_to_size`. Backward rules use
/// it to undo broadcasting.
Tensor sum_to(const Tensor& x, const Shape& shape);

namespace detail {
/// The sums of floats over `axes`, which come from `reduced_axes` and stay, taken in float64. No tape sees it.
Tensor wide_sum(std::string_view op, const Tensor& x, const Ints& axes);
/// As `wide_sum`, of the squares.
Tensor wide_sum_of_squares(std::string_view op, const Tensor& x, const Ints& axes);
}  // namespace detail

}  // namespace tilegrad
