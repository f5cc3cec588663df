#include <algorithm>

#include "tilegrad/backends/cpu/copy/copy_kernels.hpp"
#include "tilegrad/backends/cpu/simd/dispatch.hpp"
#include "tilegrad/framework/host_copy.hpp"
#include "tilegrad/framework/strided_loop.hpp"

namespace tilegrad::detail {
namespace {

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
    const RowCopy copy_row = row_copy(source.dtype, target.dtype);
    if (rows == 1) return copy_row(source.data, source.column_step, target.data, target.column_step, columns);
    if (transposes(rows, columns, source, target) || transposes(columns, rows, source.turned(), target.turned()))
        return;
    const auto copy_part = [&](std::int64_t row, std::int64_t column, bool down, std::int64_t count) {
        copy_row(source.from(row, column).data, down ? source.row_step : source.column_step,
                 target.from(row, column).data, down ? target.row_step : target.column_step, count);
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

}  // namespace tilegrad::detail
