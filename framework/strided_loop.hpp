// Walking several tensors of one shape together, with as few and as long loops as their strides allow.
#pragma once

#include <span>

#include "tilegrad/framework/shape.hpp"

namespace tilegrad::detail {

/// Puts the axes in `order`, drops those of length 1, and joins neighbours that all of `strides` step through as
/// one. At least one axis is left.
void join_axes(const Ints& order, Shape& shape, std::span<Ints> strides);

/// Calls `visit(index)` for each index of the first `rank` axes of `shape`, in row-major order.
template <class Visit>
void for_each_index(const std::int64_t* shape, int rank, const Visit& visit) {
    for (int axis = 0; axis < rank; ++axis) {
        if (shape[axis] == 0) return;
    }
    Ints index(rank, 0);
    for (int axis = 0; axis >= 0;) {
        visit(index);
        for (axis = rank - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis) index[axis] = 0;
    }
}

/// How many elements after the first the one at `index` lies.
inline std::int64_t offset_of(const Ints& index, const std::int64_t* strides) {
    std::int64_t offset = 0;
    for (std::size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
    return offset;
}

}  // namespace tilegrad::detail
