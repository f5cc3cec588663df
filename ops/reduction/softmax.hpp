#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// exp(x) divided by its sum along `axis`.
Tensor softmax(const Tensor& x, std::int64_t axis);
/// The logarithm of `softmax`, computed without underflow.
Tensor log_softmax(const Tensor& x, std::int64_t axis);
/// log(sum(exp(x))) over `axes`, computed without overflow. An empty list means all axes.
Tensor logsumexp(const Tensor& x, const Ints& axes = {}, bool keep_axes = false);

namespace detail {
/// `softmax` along the last axis, in which a score of -inf gives 0 whatever the others are.
Tensor masked_softmax(const Tensor& scores);
}  // namespace detail

}  // namespace tilegrad
