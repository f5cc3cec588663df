// Ops that look at the same data in another way. Negative axes and positions count from the end.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// The same elements in row-major order under another shape; one length may be -1. Copies only if it must.
Tensor reshape(const Tensor& x, const Shape& shape);
/// Joins the axes from `first` to `last` into one.
Tensor flatten(const Tensor& x, std::int64_t first = 0, std::int64_t last = -1);
/// Drops `axis`, which has length 1.
Tensor squeeze(const Tensor& x, std::int64_t axis);
/// Adds an axis of length 1, which becomes `axis` of the result.
Tensor unsqueeze(const Tensor& x, std::int64_t axis);

/// Axis i of the result is axis `order[i]` of `x`.
Tensor permute(const Tensor& x, const Ints& order);
/// Swaps two axes.
Tensor transpose(const Tensor& x, std::int64_t a = -2, std::int64_t b = -1);
/// Moves one axis to another place. The rest keep their order.
Tensor movedim(const Tensor& x, std::int64_t source, std::int64_t destination);

/// Positions `begin`, `begin + step`, ... before `end` of one axis. Ends past the axis are clipped, as in Python.
Tensor slice(const Tensor& x, std::int64_t axis, std::int64_t begin, std::int64_t end, std::int64_t step = 1);
/// One position of an axis, without that axis.
Tensor select(const Tensor& x, std::int64_t axis, std::int64_t index);
/// The elements at (i, i + `offset`) of the axes `a` and `b`, as a last axis that replaces those two.
Tensor diagonal(const Tensor& x, std::int64_t offset = 0, std::int64_t a = 0, std::int64_t b = 1);

/// `x` repeated to `shape` by NumPy's rules, without a copy.
Tensor broadcast_to(const Tensor& x, const Shape& shape);

}  // namespace tilegrad
