// Moving values to and from numbered positions of their planes. Tensors are contiguous in the layout that is given,
// positions are int64, and a position of -1 stands for none.
#pragma once

#include "tilegrad/framework/device/launch.hpp"
#include "tilegrad/ops/pool/pool.hpp"

namespace tilegrad::detail {

/// What becomes of values that share a position.
enum class Collision {
    KeepLast,
    Add,  ///< float32 and float64 only.
};

/// Zeros of `shape`, with each of `values` at its position.
Tensor place(std::string_view op, const Tensor& values, const Tensor& positions, const Shape& shape, Layout layout,
             Collision collision);
/// The element of `x`, which is float32 or float64, at each position, or 0 for none.
Tensor take(std::string_view op, const Tensor& x, const Tensor& positions, Layout layout);
/// For each element of a tensor of `shape`, the last element of `positions` that names it.
Tensor invert_positions(std::string_view op, const Tensor& positions, const Shape& shape, Layout layout);

/// `positions` in a tensor of `shape`, as indices in `numbering`.
Tensor to_indices(std::string_view op, const Tensor& positions, const Shape& shape, Layout layout,
                  IndexNumbering numbering);
/// The inverse of `to_indices`. Fails in the name of `op` for an index outside its own plane.
Tensor to_positions(std::string_view op, const Tensor& indices, const Shape& shape, Layout layout,
                    IndexNumbering numbering);

/// The space of a kernel in which any target of a plane may read any of its sources: plane, channel, target and
/// source. Only an isolated device cuts the sources, into stages. `targets` is a `by_positions` shape.
SmallVector<Axis> staged_space(const Shape& targets, std::int64_t sources, bool keep_targets_whole);
/// The boxes of `by_positions` views in that space.
Box target_box();
Box source_box();

/// Calls `visit(plane, position, channel)` for each element of the box of a `by_positions` view.
template <class Visit>
void for_each_element(const View& view, const Visit& visit) {
    for (auto plane = view.origin[0]; plane < view.origin[0] + view.shape[0]; ++plane) {
        for (auto position = view.origin[1]; position < view.origin[1] + view.shape[1]; ++position) {
            for (auto channel = view.origin[2]; channel < view.origin[2] + view.shape[2]; ++channel) {
                visit(plane, position, channel);
            }
        }
    }
}

}  // namespace tilegrad::detail
