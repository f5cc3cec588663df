// Moving values to and from numbered positions of their planes. Tensors are contiguous in the layout that is given,
// positions are int64, and a position of -1 stands for none.
#pragma once

#include "tilegrad/ops/pool/pool.hpp"

namespace tilegrad::detail {

/// Zeros of `shape`, with each of `values` at its position. Of those that share one, the last stays.
Tensor place(std::string_view op, const Tensor& values, const Tensor& positions, const Shape& shape, Layout layout);
/// The element of `x` at each position, or 0 for none.
Tensor take_at(std::string_view op, const Tensor& x, const Tensor& positions, Layout layout);
/// For each element of a tensor of `shape`, the last element of `positions` that names it.
Tensor invert_positions(std::string_view op, const Tensor& positions, const Shape& shape, Layout layout);

/// `positions` in a tensor of `shape`, as indices in `numbering`.
Tensor to_indices(std::string_view op, const Tensor& positions, const Shape& shape, Layout layout,
                  IndexNumbering numbering);
/// The inverse of `to_indices`. Fails in the name of `op` for an index outside its own plane.
Tensor to_positions(std::string_view op, const Tensor& indices, const Shape& shape, Layout layout,
                    IndexNumbering numbering);

}  // namespace tilegrad::detail
