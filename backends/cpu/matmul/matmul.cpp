// Matmul calls: how a product is shared out.
#include <algorithm>
#include <bit>
#include <limits>

#include "tilegrad/backends/cpu/matmul/gemm.hpp"
#include "tilegrad/backends/cpu/matmul/product.hpp"
#include "tilegrad/backends/cpu/primitives.hpp"
#include "tilegrad/backends/cpu/simd/dispatch.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/memory.hpp"
#include "tilegrad/framework/strided_loop.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

Plane plane_of(const Tensor& x) {
    return {x.body().data, x.dtype(), x.strides()[x.rank() - 2], x.strides().back()};
}

/// The first matrices of the operands.
Matrices matrices_of(const Tensor& a, const Tensor& b, const Tensor& bias, const Tensor& c) {
    return {c.shape()[c.rank() - 2],
            c.shape().back(),
            a.shape().back(),
            plane_of(a),
            plane_of(b),
            plane_of(c),
            bias.defined() ? bias.body().data : nullptr};
}

/// The time for one term of a sum. With few rows or columns, it is spent waiting for memory.
double term_cost(const Tensor& c) {
    const double waiting = 0.5 / static_cast<double>(std::min(c.shape()[c.rank() - 2], c.shape().back()));
    return std::max(multiply_add_cost, waiting) * static_cast<double>(size_of(c.dtype())) / 4;
}

/// The lengths that the pieces of a product are multiples of.
struct Grains {
    std::int64_t rows = 16 * product_rows;
    std::int64_t columns = 64;
    std::int64_t depth = 256;
};

/// The pieces that `workers` finish soonest. Each packs its own share of both sides, so few and large ones win.
/// An element is summed within one piece, so its bits do not depend on this choice.
Grains grains_for_workers(const Matrices& m, const Gemm& gemm, std::int64_t workers) {
    // Packing a column takes as long as this many rows' products with it, and fetching a row likewise.
    const std::int64_t packing_rows = m.b.column_step == 1 ? 16 : 24;
    const std::int64_t fetching_columns = m.a.column_step == 1 ? 12 : 32;
    const std::int64_t panel = product_kernel(m.c.dtype).panel;
    const std::int64_t least_across = ceil_div(m.columns, gemm.block_columns(m.depth));
    Grains best;
    std::int64_t least_time = std::numeric_limits<std::int64_t>::max();
    for (std::int64_t down = 1; down <= std::min(workers, ceil_div(m.rows, 4 * product_rows)); ++down) {
        const std::int64_t across = round_up(down * least_across, workers) / down;
        const Grains piece{round_up(ceil_div(m.rows, down), product_rows),
                           round_up(ceil_div(m.columns, across), panel), m.depth};
        const std::int64_t rounds =
            ceil_div(ceil_div(m.rows, piece.rows) * ceil_div(m.columns, piece.columns), workers);
        const std::int64_t time = rounds * (piece.rows + packing_rows) * (piece.columns + fetching_columns);
        if (time < least_time) best = piece;
        least_time = std::min(least_time, time);
    }
    return best;
}

Grains grains_for(const Matrices& m, const Gemm& gemm, std::int64_t batch) {
    const DeviceOptions& device = current_device().options();
    if (device.isolated || m.depth == 0) return {};
    // A small result of long sums is shared out along the depth, in a way that the workers have no part in.
    if (m.depth >= 4096 && m.rows * m.columns <= 256 * 512) {
        const auto pieces = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(m.depth / 1024)));
        return {std::min<std::int64_t>(m.rows, 512), std::min<std::int64_t>(m.columns, 512),
                ceil_div(m.depth, pieces)};
    }
    if (gemm.method() == Gemm::Method::Packed) return grains_for_workers(m, gemm, ceil_div(device.workers, batch));
    // Few rows read long runs of a B that is contiguous along its columns.
    const bool streams = m.rows <= 2 * product_rows && m.b.column_step == 1;
    return {.columns = streams ? std::max<std::int64_t>(ceil_div(m.columns, device.workers), 64) : 64,
            .depth = m.depth};
}

void multiply_block(const Block& block, const Gemm& gemm) {
    const View& c = block.views[3];
    const int rows = c.rank - 2;
    const Epilogue* const epilogue = Epilogue::take();
    for_each_index(c.shape, rows, [&](const Ints& index) {
        const Range depth = block.ranges[rows + 2];
        gemm({c.shape[rows], c.shape[rows + 1], depth.size(), plane_at(block.views[0], index),
              plane_at(block.views[1], index), plane_at(c, index),
              depth.begin == 0 ? block.views[2].bytes : nullptr, !block.first, epilogue},
             block.scratch);
    });
}

/// `a` and `b` have the leading axes of `c`.
void launch_product(std::string_view op, const Tensor& a, const Tensor& b, const Tensor& bias, const Tensor& c,
                    StrongZeros zeros) {
    const DeviceOptions& device = current_device().options();
    const Matrices m = matrices_of(a, b, bias, c);
    const Gemm gemm(m, zeros,
                    device.isolated ? 0 : std::clamp<std::size_t>(device.tile_memory, 128 << 10, 1 << 20));
    // Each block of columns would gather the rows of a transposed `a` anew.
    if (gemm.method() == Gemm::Method::Packed && !device.isolated && m.a.column_step != 1 && m.depth > 1 &&
        a.dtype() == c.dtype() && !repeats_elements(a) && m.columns > 2 * gemm.block_columns(m.depth)) {
        return launch_product(op, converted(a, a.dtype(), Layout::ChannelsFirst), b, bias, c, zeros);
    }
    const Grains grains = grains_for(m, gemm, c.numel() / (m.rows * m.columns));
    const int rows = c.rank() - 2;
    const int columns = rows + 1;
    const int depth = rows + 2;
    Work work{.name = op, .cost = term_cost(c)};
    Box batch;
    for (int axis = 0; axis < rows; ++axis) {
        work.space.push_back({c.shape()[axis]});
        batch.push_back(Reach::along(axis));
    }
    work.space.push_back({.length = m.rows, .grain = grains.rows});
    work.space.push_back({.length = m.columns, .grain = grains.columns, .unit = product_kernel(c.dtype()).panel});
    work.space.push_back({.length = m.depth, .grain = grains.depth, .summed = true});
    const auto box = [&](int first, int second) {
        Box result = batch;
        result.push_back(Reach::along(first));
        result.push_back(Reach::along(second));
        return result;
    };
    work.operands = {reads(a, box(rows, depth)), reads(b, box(depth, columns)),
                     reads(bias, {Reach::along(columns)}), sums(c)};
    work.scratch = [&](const Shape& piece) {
        return gemm.scratch_bytes(piece[rows], piece[columns], piece[depth]);
    };
    launch(work, [gemm](const Block& block) { multiply_block(block, gemm); });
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
    return term_cost(call.output()) * static_cast<double>(call.output().numel()) *
           static_cast<double>(call.input().size(1) + 1);
}

void multiply_at_once(const Call& call, const primitive::Matmul& matmul) {
    const Matrices m = matrices_of(call.input(0), call.input(1), call.input(2), call.output());
    const Gemm gemm(m, matmul.zeros, 0);
    const Buffer scratch(gemm.scratch_bytes(m.rows, m.columns, m.depth));
    gemm(m, scratch.data());
}

}  // namespace tilegrad::detail
