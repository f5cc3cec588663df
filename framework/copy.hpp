// Moving elements between layouts and dtypes. No tape sees any of it.
#pragma once

#include <string_view>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

/// Writes `source`, broadcast and converted, to `target`. The two must not overlap.
void copy(std::string_view op, const Tensor& source, const Tensor& target);

/// Writes `value` to every element of `target`.
void fill(std::string_view op, Number value, const Tensor& target);

/// `x` itself if it has the dtype, else a copy in the same order in memory.
Tensor converted(const Tensor& x, DType dtype);
/// `x` itself if it has the dtype and is contiguous in the layout, else a copy that is.
Tensor converted(const Tensor& x, DType dtype, Layout layout);

// The rest work on the host's memory, whatever the device. The CPU back end defines them.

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
