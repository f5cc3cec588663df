// Ops that take their indices from an integer tensor. An index outside [0, length) is an error, unless noted.
#pragma once

#include <optional>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// Gathers values along `axis`. For axis 1, y[i][j][k] = x[i][index[i][j][k]][k]. The result has the shape of
/// `index`.
Tensor gather(const Tensor& x, std::int64_t axis, const Tensor& index);
/// A copy of `x` with `source` written along `axis`. For axis 1, y[i][index[i][j][k]][k] = source[i][j][k]. If an
/// index repeats, the last write wins.
Tensor scatter(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& source);
/// Like `scatter`, but adds `source` to the values of `x`. Repeated indices are added in order, so the result is
/// deterministic.
Tensor scatter_add(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& source);

/// How `scatter_reduce` combines values that go to the same element.
enum class ScatterReduce { Sum, Prod, Mean, Amax, Amin };
/// Like `scatter`, but combines the values that go to one element with `reduce`. If `include_self` is false, the
/// value of `x` is used only for elements that receive nothing. Ties share the gradient evenly, and a mean of
/// integers is rounded down.
Tensor scatter_reduce(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& source,
                      ScatterReduce reduce, bool include_self = true);

/// Selects the slices of `x` at `index` along `axis`. `index` may have any rank: its axes replace `axis` in the
/// result.
Tensor index_select(const Tensor& x, std::int64_t axis, const Tensor& index);
/// A copy of `x` in which slice `index[i]` along `axis` is slice i of `source`. If an index repeats, the last write
/// wins.
Tensor index_copy(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& source);
/// Like `index_copy`, but adds `alpha` times `source` to the slices.
Tensor index_add(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& source, Number alpha = 1);
/// A copy of `x` with `x[{indices...}] = values` applied. Negative indices count from the end. With `accumulate`,
/// the values are added instead, once for each time that an index occurs.
Tensor index_put(const Tensor& x, const Tensors& indices, const Tensor& values, bool accumulate = false);

/// Looks up the rows of `weight` (count, features) at `index`. The row `padding_index` gets no gradient.
Tensor embedding(const Tensor& index, const Tensor& weight,
                 std::optional<std::int64_t> padding_index = std::nullopt);

/// One-hot encodes `index` along a new last axis of length `classes`.
Tensor one_hot(const Tensor& index, std::int64_t classes, DType dtype = DType::Int64);

}  // namespace tilegrad
