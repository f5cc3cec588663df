// Matmul calls.
#include <algorithm>
#include <cmath>

#include "tilegrad/backends/cpu/matmul/product.hpp"
#include "tilegrad/backends/cpu/matmul/sgemm.hpp"
#include "tilegrad/backends/cpu/matmul/strong_zeros.hpp"
#include "tilegrad/backends/cpu/primitives.hpp"
#include "tilegrad/backends/cpu/simd/dispatch.hpp"
#include "tilegrad/framework/host_copy.hpp"
#include "tilegrad/framework/memory.hpp"
#include "tilegrad/framework/strided_loop.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

/// A panel of B this deep stays in the level 1 cache while all rows pass by.
constexpr std::int64_t panel_depth = 256;

/// One product of matrices in plain memory.
struct Matrices {
    std::int64_t rows;
    std::int64_t columns;
    std::int64_t depth;
    Plane a;
    Plane b;
    Plane c;
    const std::byte* bias;
};

std::size_t panel_bytes(DType dtype, std::int64_t depth) {
    return std::min(depth, panel_depth) * product_kernel(dtype).panel * size_of(dtype);
}

/// Packs one panel of B at a time into `scratch`, unless it is as good where it lies.
void multiply_panels(const Matrices& m, bool accumulates, std::byte* scratch, const auto& run) {
    const DType dtype = m.c.dtype;
    const ProductKernel& kernel = product_kernel(dtype);
    const auto size = static_cast<std::int64_t>(size_of(dtype));
    const bool is_compact = m.b.row_step * size <= 512 || m.rows <= 2 * product_rows;
    const bool packs = m.columns > 1 && (m.b.column_step != 1 || !is_compact);
    for (std::int64_t k = 0; k == 0 || k < m.depth; k += panel_depth) {
        const std::int64_t width = packs ? kernel.panel : m.columns;
        for (std::int64_t column = 0; column < m.columns; column += width) {
            Plane b = m.b;
            b.data += (k * b.row_step + column * b.column_step) * size;
            const std::int64_t depth = std::min(panel_depth, m.depth - k);
            const std::int64_t columns = std::min(width, m.columns - column);
            if (packs) {
                const Plane panel{scratch, dtype, width, 1};
                copy_plane(depth, columns, std::exchange(b, panel), panel);
            }
            run({.rows = m.rows,
                 .columns = columns,
                 .depth = depth,
                 .a = m.a.data + k * m.a.column_step * size,
                 .a_row_step = m.a.row_step,
                 .a_depth_step = m.a.column_step,
                 .b = b.data,
                 .b_depth_step = b.row_step,
                 .c = m.c.data + column * size,
                 .c_row_step = m.c.row_step,
                 .bias = m.bias == nullptr ? nullptr : m.bias + column * size,
                 .accumulates = accumulates || k > 0});
        }
    }
}

void multiply(const Matrices& m, bool accumulates, std::byte* scratch) {
    multiply_panels(m, accumulates, scratch, product_kernel(m.c.dtype).run);
}

void multiply_by_sgemm(const Matrices& m, bool accumulates, std::byte* /*scratch*/) {
    const bool starts_from_bias = m.bias != nullptr && !accumulates;
    if (starts_from_bias) copy_plane(m.rows, m.columns, {const_cast<std::byte*>(m.bias), m.c.dtype, 0, 1}, m.c);
    sgemm(m.rows, m.columns, m.depth, m.a, m.b, m.c, accumulates || starts_from_bias);
}

using Multiply = void (*)(const Matrices& m, bool accumulates, std::byte* scratch);

/// Strong zeros matter only beside infinity or NaN. Those show in the result too, which may be less to search.
void multiply_with(Multiply fast, StrongZeros zeros, const Matrices& m, bool accumulates, std::byte* scratch) {
    const std::int64_t in_operands = m.depth * ((zeros.first ? m.columns : 0) + (zeros.second ? m.rows : 0));
    if (in_operands == 0) return fast(m, accumulates, scratch);
    if (!accumulates && m.rows * m.columns < in_operands) {
        fast(m, false, scratch);
        if (std::isfinite(magnitude_sum(m.c, m.rows, m.columns))) return;
    } else if (std::isfinite((zeros.first ? magnitude_sum(m.b, m.depth, m.columns) : 0) +
                             (zeros.second ? magnitude_sum(m.a, m.rows, m.depth) : 0))) {
        return fast(m, accumulates, scratch);
    }
    multiply_panels(m, accumulates, scratch,
                    [&](const Product& product) { run_with_strong_zeros(product, m.c.dtype, zeros); });
}

Plane plane_of(const Tensor& x) {
    return {x.body().data, x.dtype(), x.strides()[x.rank() - 2], x.strides().back()};
}

/// oneDNN has buffers of its own, which an isolated tile cannot count, and takes a while to start.
bool prefers_sgemm(const Tensor& a, const Tensor& b) {
    const std::int64_t rows = a.shape()[a.rank() - 2];
    const std::int64_t depth = a.shape().back();
    const std::int64_t columns = b.shape().back();
    const bool is_large = std::min({rows, depth, columns}) >= 96 || (rows == 1 && depth * columns >= 65536);
    return is_large && !current_device().options().isolated && suits_sgemm(plane_of(a), rows, depth) &&
           suits_sgemm(plane_of(b), depth, columns);
}

void multiply_block(const Block& block, Multiply fast, StrongZeros zeros) {
    const View& c = block.views[3];
    const int rows = c.rank - 2;
    for_each_index(c.shape, rows, [&](const Ints& index) {
        const auto plane = [&](const View& view) {
            const auto offset = offset_of(index, view.strides) * static_cast<std::int64_t>(size_of(view.dtype));
            return Plane{view.bytes + offset, view.dtype, view.strides[rows], view.strides[rows + 1]};
        };
        const Range depth = block.ranges[rows + 2];
        multiply_with(fast, zeros,
                      {c.shape[rows], c.shape[rows + 1], depth.size(), plane(block.views[0]), plane(block.views[1]),
                       plane(c), depth.begin == 0 ? block.views[2].bytes : nullptr},
                      !block.first, block.scratch);
    });
}

/// `a` and `b` have the leading axes of `c`, and all have its dtype.
void launch_product(std::string_view op, const Tensor& a, const Tensor& b, const Tensor& bias, const Tensor& c,
                    StrongZeros zeros) {
    const DType dtype = c.dtype();
    const int rows = c.rank() - 2;
    const int columns = rows + 1;
    const int depth = rows + 2;
    const std::int64_t panel = product_kernel(dtype).panel;
    Work work{.name = op, .cost = multiply_add_cost * static_cast<double>(size_of(dtype)) / 4};
    const bool by_sgemm = prefers_sgemm(a, b);
    Box batch;
    for (int axis = 0; axis < rows; ++axis) {
        work.space.push_back({c.shape()[axis]});
        batch.push_back(Reach::along(axis));
    }
    work.space.push_back({.length = c.shape()[rows], .grain = (by_sgemm ? 32 : 16) * product_rows});
    work.space.push_back({.length = c.shape()[columns], .grain = by_sgemm ? 256 : 64, .unit = panel});
    work.space.push_back({.length = a.shape().back(), .grain = panel_depth, .summed = true});
    const auto box = [&](int first, int second) {
        Box result = batch;
        result.push_back(Reach::along(first));
        result.push_back(Reach::along(second));
        return result;
    };
    work.operands = {reads(a, box(rows, depth)), reads(b, box(depth, columns)),
                     reads(bias, {Reach::along(columns)}), sums(c)};
    work.scratch = [dtype](const Shape& piece) { return panel_bytes(dtype, piece.back()); };
    launch(work, [by_sgemm, zeros](const Block& block) {
        multiply_block(block, by_sgemm ? multiply_by_sgemm : multiply, zeros);
    });
}

}  // namespace

const ProductKernel& product_kernel(DType dtype) {
    const ProductKernels& table = kernels<ProductKernels>();
    return dtype == DType::Float32 ? table.float32 : dtype == DType::Float64 ? table.float64 : table.int64;
}

void run_on_tiles(const Call& call, const primitive::Matmul& matmul) {
    const auto with_leading_axes = [&](const Tensor& x) {
        Shape shape = call.output().shape();
        std::copy(x.shape().end() - 2, x.shape().end(), shape.end() - 2);
        return broadcast_view(call.name, x, shape);
    };
    launch_product(call.name, with_leading_axes(call.input(0)), with_leading_axes(call.input(1)), call.input(2),
                   call.output(), matmul.zeros);
}

double matmul_cost(const Call& call) {
    return multiply_add_cost * static_cast<double>(call.output().numel()) *
           static_cast<double>(call.input().size(1) + 1);
}

void multiply_at_once(const Call& call, const primitive::Matmul& matmul) {
    const Tensor& a = call.input(0);
    const Tensor& bias = call.input(2);
    const Tensor& c = call.output();
    const Buffer scratch(panel_bytes(c.dtype(), a.shape()[1]));
    multiply_with(multiply, matmul.zeros,
                  {c.shape()[0], c.shape()[1], a.shape()[1], plane_of(a), plane_of(call.input(1)), plane_of(c),
                   bias.defined() ? bias.body().data : nullptr},
                  false, scratch.data());
}

}  // namespace tilegrad::detail
