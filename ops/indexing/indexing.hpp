// Ops that take positions from an integer tensor. A position outside [0, length) is an error.
#pragma once

#include <optional>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// For axis 1, y[i][j][k] = x[i][index[i][j][k]][k]. The result has the shape of `index`.
Tensor gather(const Tensor& x, std::int64_t axis, const Tensor& index);
/// A copy of `x` where, for axis 1, y[i][index[i][j][k]][k] = source[i][j][k]. Of repeats, the last stays.
Tensor scatter(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& source);
/// As `scatter`, but adds. Repeats are added in order, so the bits are the same in every run.
Tensor scatter_add(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& source);

/// How `scatter_reduce` combines what meets in one place.
enum class ScatterReduce { Sum, Prod, Mean, Amax, Amin };
/// As `scatter`, but combines. Without `include_self`, `x` counts only where nothing goes. Ties share the gradient
/// evenly, and a mean of integers is rounded down.
Tensor scatter_reduce(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& source,
                      ScatterReduce reduce, bool include_self = true);

/// The positions `index` of `axis`. The axes of `index`, however many, take the place of `axis`.
Tensor index_select(const Tensor& x, std::int64_t axis, const Tensor& index);
/// A copy of `x` where position `index[i]` of `axis` is position i of `source`. Of repeats, the last stays.
Tensor index_copy(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& source);
/// As `index_copy`, but adds `alpha` times the source.
Tensor index_add(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& source, Number alpha = 1);
/// A copy of `x` after `x[{indices...}] = values`, where negative positions count from the end. With `accumulate`,
/// the values are added, and repeats add up.
Tensor index_put(const Tensor& x, const Tensors& indices, const Tensor& values, bool accumulate = false);

/// The rows of `weight` (count, features) at `index`. The row `padding_index` gets no gradient.
Tensor embedding(const Tensor& index, const Tensor& weight,
                 std::optional<std::int64_t> padding_index = std::nullopt);

/// `index` with a last axis of `classes` added, which holds 1 at the index and 0 elsewhere.
Tensor one_hot(const Tensor& index, std::int64_t classes, DType dtype = DType::Int64);

}  // namespace tilegrad
