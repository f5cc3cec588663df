// Moving elements between layouts and dtypes. No tape sees any of it.
#pragma once

#include <string_view>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

/// Writes `source`, broadcast and converted, to `target`. The two must not overlap.
void copy(std::string_view op, const Tensor& source, const Tensor& target);

/// Writes `value` to every element of `target`.
void fill(std::string_view op, Number value, const Tensor& target);

/// `x` itself if it has the dtype, else a copy in the same order in memory.
Tensor converted(const Tensor& x, DType dtype);
/// `x` itself if it has the dtype and is contiguous in the layout, else a copy that is.
Tensor converted(const Tensor& x, DType dtype, Layout layout);

}  // namespace tilegrad::detail
