#pragma once

#include <string_view>

#include "tilegrad/framework/primitives/call.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/common/common.hpp"

namespace tilegrad::detail {

using primitive::Index;
using primitive::Lines;

/// Sees tensors of one rank as (outer, length, inner) around one axis, so that a Lines or Index call serves
/// every rank and layout. The other axes count as outer or inner by where they lie in the memory of `model`.
class Folding {
public:
    Folding(const Tensor& model, int axis) : order_(memory_order(model.shape(), model.strides())), axis_(axis) {}

    /// A new tensor that folds without a copy.
    Tensor allocate(std::string_view op, const Shape& shape, DType dtype) const {
        return new_tensor(op, shape, dtype, order_);
    }
    /// As `allocate`, with `length` in place of that of the axis.
    Tensor allocate(std::string_view op, Shape shape, std::int64_t length, DType dtype) const {
        shape[axis_] = length;
        return allocate(op, shape, dtype);
    }

    /// `x` itself if it has the dtype and folds as it is, else a copy that does.
    Tensor arranged(const Tensor& x, DType dtype) const { return dense_in(x, order_, dtype); }

    /// The three axes of `arranged(x, dtype)`.
    Tensor fold(const Tensor& x, DType dtype) const {
        Shape shape{1, x.shape()[axis_], 1};
        std::size_t side = 0;
        for (const std::int64_t axis : order_) {
            if (axis == axis_) {
                side = 2;
            } else {
                shape[side] *= x.shape()[axis];
            }
        }
        return strided_view(arranged(x, dtype), shape, {shape[1] * shape[2], shape[2], 1});
    }
    Tensor fold(const Tensor& x) const { return fold(x, x.dtype()); }
    /// `fold` for an int64 index. Where it only repeats along all outer or all inner axes, those get length 1.
    Tensor fold_index(const Tensor& index) const;

private:
    Ints order_;
    int axis_;
};

/// Whether the device holds whole lines along `axis` of `x`. If not, the op takes several passes of simpler ops.
bool lines_fit(const Tensor& x, int axis);

/// `values` as an operand with one value for each position of a line. An undefined tensor stays one.
Tensor per_position(const Tensor& values, DType dtype);

/// `values`, one for each position of `axis`, in a shape that broadcasts to `shape`.
Tensor along_axis(const Tensor& values, const Shape& shape, std::int64_t axis);

}  // namespace tilegrad::detail
