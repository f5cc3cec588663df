// Products in which a zero wins against infinity and NaN. What has no share in a result, such as a masked score or
// an output whose gradient is 0, must add nothing to it and get no NaN back.
#pragma once

#include "tilegrad/framework/primitives/strong_zeros.hpp"
#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

/// a * b.
Tensor multiply(const Tensor& a, const Tensor& b, StrongZeros zeros);
/// share * values, and 0 where `share` is 0. It is the chain rule's product, with the upstream gradient as the
/// share.
inline Tensor weighted(const Tensor& share, const Tensor& values) {
    return multiply(share, values, {.first = true});
}
/// The matrix product of tensors with two axes or more.
Tensor matrix_product(const Tensor& a, const Tensor& b, StrongZeros zeros);

/// scores + mask, and -inf wherever the mask is: the strong zero of logarithms.
Tensor add_mask(const Tensor& scores, const Tensor& mask);

/// An elementwise rule's `gradient`, with 0 in place of NaN where `dy` is 0.
///
/// The NaN stays where the Bool `pole` holds. There the slope is infinite, and a `dy` of 0 need not mean that the
/// element is unused: the slope of square(sqrt(x)) at 0 is 1.
Tensor zero_where_unused(const Tensor& gradient, const Tensor& dy, const Tensor& pole = {});

}  // namespace tilegrad::detail
