// Ops that find, count and look up values. Where the values decide the shape of the result, the host reads them,
// which a Program refuses.
#pragma once

#include <optional>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// The coordinates of the elements that are not zero, in row-major order: int64 (count, rank).
Tensor nonzero(const Tensor& x);
/// The elements at which the Bool `mask` holds, as a vector. The two broadcast.
Tensor masked_select(const Tensor& x, const Tensor& mask);

/// The different elements of `x` in ascending order, or with an `axis` its different slices. Each NaN differs.
Tensor unique(const Tensor& x, std::optional<std::int64_t> axis = std::nullopt);
/// What `unique_all` finds.
struct UniqueValues {
    Tensor values;   ///< As `unique` gives them.
    Tensor inverse;  ///< The int64 position in `values` of each element or slice of the input.
    Tensor counts;   ///< How often each of `values` comes, as int64.
};
/// `unique`, with PyTorch's `return_inverse` and `return_counts`.
UniqueValues unique_all(const Tensor& x, std::optional<std::int64_t> axis = std::nullopt);

/// How often each of 0, 1, 2, ... comes in a vector of integers, or the sum of its `weights`. The result reaches to
/// the largest, and has at least `min_length` elements.
Tensor bincount(const Tensor& x, const Tensor& weights = {}, std::int64_t min_length = 0);

/// Where each of `values` would go in the ascending last axis of `sorted`, as int64: before its equals, or after
/// them if `right`. `sorted` is a vector, or has the leading axes of `values`.
Tensor searchsorted(const Tensor& sorted, const Tensor& values, bool right = false);

}  // namespace tilegrad
