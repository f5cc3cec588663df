// The steps of variances and norms, made so that none cancels or overflows. Axes come from `reduced_axes`.
#pragma once

#include <string_view>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

/// factor * (x - mean(x)) over `axes`, for float32 or float64 and a power of two. Equal values give exactly 0, and
/// a factor of 0.5 or less keeps any result in range.
Tensor centered(const Tensor& x, const Ints& axes, double factor);

/// sqrt(weight * sum(x * x) + eps) over `axes`, which stay with length 1. Where it is 0, so is its gradient.
Tensor root_sum_square(const Tensor& x, const Ints& axes, double weight = 1, double eps = 0);

/// The largest magnitude over `axes`, which stay with length 1, as a unit to divide by: it is 1 in place of 0,
/// infinity or NaN, and has no gradient.
Tensor largest_magnitude(const Tensor& x, const Ints& axes);

/// x * first * second in one pass and in the dtype of `x`, which may not hold first * second. No tape sees it.
Tensor times_both(std::string_view op, const Tensor& x, const Tensor& first, const Tensor& second);

/// The number of elements that each result over `axes` is made from.
double reduced_count(const Tensor& x, const Ints& axes);

/// The largest power of two that is at most 1 / count^(1 / p). Scaled by it, values have a `p`-norm that is no more
/// than the largest was.
double headroom(double count, double p);

}  // namespace tilegrad::detail
