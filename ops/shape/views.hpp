// Ops that return a view, which shares its input's data. Negative axes and indices count from the end.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// Gives the elements, in row-major order, another shape. One length may be -1, and is then inferred. The result is
/// a view if the strides allow that, and otherwise a copy.
Tensor reshape(const Tensor& x, const Shape& shape);
/// Merges the axes from `first` to `last` into one. Like `reshape`, it may copy.
Tensor flatten(const Tensor& x, std::int64_t first = 0, std::int64_t last = -1);
/// Removes `axis`. Unlike in PyTorch, it is an error if that axis does not have length 1.
Tensor squeeze(const Tensor& x, std::int64_t axis);
/// Adds an axis of length 1, which becomes `axis` of the result.
Tensor unsqueeze(const Tensor& x, std::int64_t axis);

/// Reorders the axes: axis i of the result is axis `order[i]` of `x`.
Tensor permute(const Tensor& x, const Ints& order);
/// Swaps two axes.
Tensor transpose(const Tensor& x, std::int64_t a = -2, std::int64_t b = -1);
/// Moves one axis to another place. The rest keep their order.
Tensor movedim(const Tensor& x, std::int64_t source, std::int64_t destination);

/// Python's `begin:end:step` along `axis`. Bounds beyond the axis are clipped.
Tensor slice(const Tensor& x, std::int64_t axis, std::int64_t begin, std::int64_t end, std::int64_t step = 1);
/// The slice at `index` along `axis`, with that axis removed.
Tensor select(const Tensor& x, std::int64_t axis, std::int64_t index);
/// The diagonal of the axes `a` and `b`: the elements at (i, i + offset). The result drops those two axes, and has
/// the diagonal as its last axis.
Tensor diagonal(const Tensor& x, std::int64_t offset = 0, std::int64_t a = 0, std::int64_t b = 1);

/// Broadcasts `x` to `shape` by NumPy's rules, without copying.
Tensor broadcast_to(const Tensor& x, const Shape& shape);

}  // namespace tilegrad
