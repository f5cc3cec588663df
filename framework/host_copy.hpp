// Moving elements in the host's memory, whatever the device. The CPU back end defines these, with its vector
// kernels.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

/// Converts `count` elements that lie `source_step` and `target_step` elements apart.
using RowCopy = void (*)(const void* source, std::int64_t source_step, void* target, std::int64_t target_step,
                         std::int64_t count);
/// The row copy between two dtypes, for use inside a kernel.
RowCopy row_copy(DType source, DType target);

/// Rows and columns of elements in plain memory. Steps count elements.
struct Plane {
    std::byte* data;
    DType dtype;
    std::int64_t row_step;
    std::int64_t column_step;

    /// The part that starts at this element.
    Plane from(std::int64_t row, std::int64_t column) const {
        return {data + (row * row_step + column * column_step) * static_cast<std::int64_t>(size_of(dtype)), dtype,
                row_step, column_step};
    }
    /// The transpose.
    Plane turned() const { return {data, dtype, column_step, row_step}; }
};
/// Copies a plane of elements on the calling thread, transposing in registers where that helps.
void copy_plane(std::int64_t rows, std::int64_t columns, const Plane& source, const Plane& target);

/// Strided elements in plain memory.
struct Strided {
    std::byte* data;
    DType dtype;
    const std::int64_t* strides;
};
/// Copies a box of elements on the calling thread.
void copy_box(const Shape& shape, const Strided& source, const Strided& target);
/// Writes `value` to a box of elements on the calling thread.
void fill_box(const Shape& shape, Number value, const Strided& target);

}  // namespace tilegrad::detail
