// Ops that find, count and look up values. Those whose result's shape depends on the values have to read them on
// the host, so they cannot be used in a compiled function.
#pragma once

#include <optional>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// The indices of the nonzero elements in row-major order, as an int64 tensor of shape (count, rank).
Tensor nonzero(const Tensor& x);
/// A vector of the elements of `x` where the bool tensor `mask` is true. `x` and `mask` broadcast.
Tensor masked_select(const Tensor& x, const Tensor& mask);

/// The distinct elements of `x` in ascending order, or its distinct slices along `axis`. Every NaN counts as
/// distinct.
Tensor unique(const Tensor& x, std::optional<std::int64_t> axis = std::nullopt);
/// The result of `unique_all`.
struct UniqueValues {
    Tensor values;   ///< The distinct values, as `unique` returns them.
    Tensor inverse;  ///< For each element or slice of the input, its int64 index in `values`.
    Tensor counts;   ///< How often each of `values` occurs, as int64.
};
/// `unique`, with PyTorch's `return_inverse` and `return_counts`.
UniqueValues unique_all(const Tensor& x, std::optional<std::int64_t> axis = std::nullopt);

/// Counts how often each of 0, 1, 2, ... occurs in the integer vector `x`, or sums the corresponding `weights`. The
/// result has max(x) + 1 elements, and at least `min_length`.
Tensor bincount(const Tensor& x, const Tensor& weights = {}, std::int64_t min_length = 0);

/// The int64 index at which each of `values` would be inserted into the ascending last axis of `sorted`: before
/// equal elements, or after them if `right` is set. `sorted` is a vector, or has the same leading axes as `values`.
Tensor searchsorted(const Tensor& sorted, const Tensor& values, bool right = false);

}  // namespace tilegrad
