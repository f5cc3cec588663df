#include "tilegrad/framework/copy.hpp"

#include <algorithm>

#include "tilegrad/framework/copy_kernels.hpp"
#include "tilegrad/framework/device/launch.hpp"
#include "tilegrad/framework/simd/dispatch.hpp"
#include "tilegrad/framework/strided_loop.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

Strided strided(const View& view) { return {view.bytes, view.dtype, view.strides}; }
Strided strided(const Tensor& x) { return {x.body().data, x.dtype(), x.strides().data()}; }

Plane turned(const Plane& plane) { return {plane.data, plane.dtype, plane.column_step, plane.row_step}; }

bool transposes(std::int64_t rows, std::int64_t columns, const Plane& source, const Plane& target) {
    const std::size_t size = size_of(source.dtype);
    if (source.dtype != target.dtype || size < 4 || std::min(rows, columns) < 4) return false;
    if (source.row_step != 1 || source.column_step <= 1 || target.column_step != 1) return false;
    const CopyKernels& table = kernels<CopyKernels>();
    (size == 4 ? table.transpose_4_bytes : table.transpose_8_bytes)(rows, columns, source.data, source.column_step,
                                                                    target.data, target.row_step);
    return true;
}

}  // namespace

void copy_plane(std::int64_t rows, std::int64_t columns, const Plane& source, const Plane& target) {
    if (transposes(rows, columns, source, target) || transposes(columns, rows, turned(source), turned(target)))
        return;
    const RowCopy copy_row = row_copy(source.dtype, target.dtype);
    const auto copy_part = [&](std::int64_t row, std::int64_t column, bool down, std::int64_t count) {
        const auto at = [&](const Plane& plane) {
            return plane.data +
                   (row * plane.row_step + column * plane.column_step) * std::int64_t(size_of(plane.dtype));
        };
        copy_row(at(source), down ? source.row_step : source.column_step, at(target),
                 down ? target.row_step : target.column_step, count);
    };
    // Strips keep the lines of a strided side in cache, and short rows are cheaper to copy downwards.
    constexpr std::int64_t strip = 512;
    if (columns < 8 && rows > columns) {
        for (std::int64_t row = 0; row < rows; row += strip) {
            for (std::int64_t column = 0; column < columns; ++column) {
                copy_part(row, column, true, std::min(strip, rows - row));
            }
        }
        return;
    }
    const std::int64_t width = source.column_step <= 1 && target.column_step == 1 ? columns : strip;
    for (std::int64_t column = 0; column < columns; column += width) {
        for (std::int64_t row = 0; row < rows; ++row)
            copy_part(row, column, false, std::min(width, columns - column));
    }
}

void copy_box(const Shape& shape, const Strided& source, const Strided& target) {
    if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return;
    Shape lengths = shape;
    Ints strides[] = {{source.strides, source.strides + shape.size()},
                      {target.strides, target.strides + shape.size()}};
    auto& [from, to] = strides;
    join_axes(memory_order(shape, to), lengths, strides);
    const int last = static_cast<int>(lengths.size()) - 1;
    if (last == 0)
        return row_copy(source.dtype, target.dtype)(source.data, from[0], target.data, to[0], lengths[0]);

    // The plane is that of the innermost axes of both sides.
    const auto source_innermost = std::find(from.begin(), from.end(), 1) - from.begin();
    if (source_innermost < last - 1) {
        for (Ints* list : {&lengths, &from, &to}) std::swap((*list)[source_innermost], (*list)[last - 1]);
    }
    const auto plane_at = [last](const Ints& index, const Strided& side, const Ints& steps) {
        const auto offset = offset_of(index, steps.data()) * static_cast<std::int64_t>(size_of(side.dtype));
        return Plane{side.data + offset, side.dtype, steps[last - 1], steps[last]};
    };
    for_each_index(lengths.data(), last - 1, [&](const Ints& index) {
        copy_plane(lengths[last - 1], lengths[last], plane_at(index, source, strides[0]),
                   plane_at(index, target, strides[1]));
    });
}

void fill_box(const Shape& shape, Number value, const Strided& target) {
    std::int64_t integer = value.integer();
    double real = value.real();
    const Ints still(shape.size(), 0);
    copy_box(shape,
             value.is_integer() ? Strided{reinterpret_cast<std::byte*>(&integer), DType::Int64, still.data()}
                                : Strided{reinterpret_cast<std::byte*>(&real), DType::Float64, still.data()},
             target);
}

void copy(std::string_view op, const Tensor& source, const Tensor& target) {
    const Tensor spread = source.shape() == target.shape() ? source : broadcast_view(op, source, target.shape());
    if (runs_inline(static_cast<double>(target.numel()))) {
        return copy_box(target.shape(), strided(spread), strided(target));
    }
    Shape shape = target.shape();
    Ints strides[] = {spread.strides(), target.strides()};
    join_axes(memory_order(shape, target.strides()), shape, strides);
    const Tensor from = strided_view(spread, shape, strides[0]);
    const Tensor to = strided_view(target, shape, strides[1]);
    Work work{.name = op, .operands = {reads(from), writes(to)}};
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        const bool innermost = strides[0][axis] == 1 || strides[1][axis] == 1;
        work.space.push_back({.length = shape[axis], .grain = innermost ? 64 : 1});
    }
    launch(work, [](const Block& block) {
        const View& view = block.views[1];
        copy_box({view.shape, view.shape + view.rank}, strided(block.views[0]), strided(view));
    });
}

void fill(std::string_view op, Number value, const Tensor& target) {
    if (runs_inline(static_cast<double>(target.numel()))) return fill_box(target.shape(), value, strided(target));
    const Tensor ordered = permuted_view(target, memory_order(target.shape(), target.strides()));
    Work work{.name = op, .operands = {writes(ordered)}};
    for (const std::int64_t length : ordered.shape()) work.space.push_back({length});
    launch(work, [=](const Block& block) {
        const View& view = block.views[0];
        fill_box({view.shape, view.shape + view.rank}, value, strided(view));
    });
}

Tensor converted(const Tensor& x, DType dtype) {
    if (x.dtype() == dtype) return x;
    Tensor result = new_tensor_like(x, dtype);
    copy("cast", x, result);
    return result;
}

Tensor converted(const Tensor& x, DType dtype, Layout layout) {
    if (x.dtype() == dtype && x.is_contiguous(layout)) return x;
    Tensor result = new_tensor("copy", x.shape(), dtype, layout);
    copy("copy", x, result);
    return result;
}

}  // namespace tilegrad::detail
