// What ops that walk along an axis are made of.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

/// y[i] = terms[i] + factors[i] * y[i - 1] along `axis`, for float64 or int64. A zero wins in each product.
Tensor recurrence(const Tensor& terms, const Tensor& factors, int axis);

/// `x` moved one position up `axis`, or down if `direction` is -1. `entering` takes the place that is left empty.
Tensor shifted(const Tensor& x, int axis, Number entering, int direction = 1);

}  // namespace tilegrad::detail
