#include "tilegrad/backends/cpu/matmul/strong_zeros.hpp"

#include <algorithm>

#include "tilegrad/backends/cpu/simd/dispatch.hpp"
#include "tilegrad/framework/host_copy.hpp"
#include "tilegrad/framework/strided_loop.hpp"

namespace tilegrad::detail {
namespace {

const StrongZeroKernels::ForDType& kernels_for(DType dtype) {
    const auto& table = kernels<StrongZeroKernels>();
    return dtype == DType::Float32 ? table.float32 : table.float64;
}

}  // namespace

double magnitude_sum(const View& box) {
    Shape shape(box.shape, box.shape + box.rank);
    if (std::ranges::count(shape, 0) > 0) return 0;
    Ints strides[] = {Ints(box.strides, box.strides + box.rank)};
    Ints& steps = strides[0];
    join_axes(memory_order(shape, steps), shape, strides);
    if (steps.back() != 1) {
        shape.push_back(1);
        steps.push_back(1);
    }
    if (shape.size() == 1) return kernels_for(box.dtype).magnitude_sum(box.bytes, 1, 0, shape[0]);
    const int rows = static_cast<int>(shape.size()) - 2;
    double total = 0;
    for_each_index(shape.data(), rows, [&](const Ints& index) {
        const std::int64_t offset = offset_of(index, steps.data()) * static_cast<std::int64_t>(size_of(box.dtype));
        total += kernels_for(box.dtype).magnitude_sum(box.bytes + offset, shape[rows], steps[rows], shape.back());
    });
    return total;
}

double magnitude_sum(const Plane& plane, std::int64_t rows, std::int64_t columns) {
    const auto sum = kernels_for(compute_dtype(plane.dtype)).magnitude_sum;
    if (size_of(plane.dtype) == 2) {
        if (plane.column_step > plane.row_step) return magnitude_sum(plane.turned(), columns, rows);
        constexpr std::int64_t chunk = 1024;
        const RowCopy widen = row_copy(plane.dtype, DType::Float32);
        float wide[chunk];
        double total = 0;
        for (std::int64_t row = 0; row < rows; ++row) {
            for (std::int64_t column = 0; column < columns; column += chunk) {
                const std::int64_t count = std::min(chunk, columns - column);
                widen(plane.from(row, column).data, plane.column_step, wide, 1, count);
                total += sum(wide, 1, 0, count);
            }
        }
        return total;
    }
    if (plane.column_step == 1) {
        return plane.row_step == columns ? sum(plane.data, 1, 0, rows * columns)
                                         : sum(plane.data, rows, plane.row_step, columns);
    }
    const std::int64_t shape[] = {rows, columns};
    const std::int64_t strides[] = {plane.row_step, plane.column_step};
    return magnitude_sum(
        {.bytes = plane.data, .dtype = plane.dtype, .rank = 2, .shape = shape, .strides = strides});
}

void run_with_strong_zeros(const Product& product, DType dtype, StrongZeros zeros) {
    kernels_for(dtype).multiply(product, zeros);
}

}  // namespace tilegrad::detail
