#include "tilegrad/backends/cpu/conv/winograd_patches.hpp"

#include <algorithm>

#include "tilegrad/backends/cpu/matmul/strong_zeros.hpp"
#include "tilegrad/backends/cpu/simd/dispatch.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/strided_loop.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail::winograd {
namespace {

/// The offset of a pixel in a box of inputs or outputs.
std::int64_t pixel_offset(const View& view, std::int64_t image, std::int64_t row, std::int64_t column) {
    return image * view.strides[BatchAxis] + row * view.strides[HeightAxis] + column * view.strides[WidthAxis];
}

/// Calls `visit(offset, taps)` for each output of a block. Each tap that meets no padding has the offsets of its
/// input and its weights.
void for_each_window(const Patches& patches, std::int64_t tap_step, const auto& visit) {
    const View& x = patches.block.views[0];
    const View& y = patches.block.views[1];
    const std::int64_t top = y.origin[HeightAxis] - patches.whole.pad_top - x.origin[HeightAxis];
    const std::int64_t left = y.origin[WidthAxis] - patches.whole.pad_left - x.origin[WidthAxis];
    const std::int64_t shape[] = {y.shape[BatchAxis], y.shape[HeightAxis], y.shape[WidthAxis]};
    for_each_index(shape, 3, [&](const Ints& output) {
        Segment taps[9];
        std::size_t count = 0;
        for (std::int64_t tap = 0; tap < 9; ++tap) {
            const std::int64_t row = top + output[1] + tap / 3;
            const std::int64_t column = left + output[2] + tap % 3;
            if (row < 0 || row >= x.shape[HeightAxis] || column < 0 || column >= x.shape[WidthAxis]) continue;
            taps[count++] = {pixel_offset(x, output[0], row, column), tap * tap_step};
        }
        visit(pixel_offset(y, output[0], output[1], output[2]), std::span(taps, count));
    });
}

}  // namespace

const WinogradTransforms& transforms() { return kernels<WinogradTransforms>(); }

bool is_moderate(const View& box) { return magnitude_sum(box) < least_immoderate; }

Patching::Patching(const ConvProblem& problem)
    : images(problem.y.shape()[BatchAxis]),
      rows(ceil_div(problem.window[1].output, winograd_side)),
      columns(ceil_div(problem.window[2].output, winograd_side)),
      pad_top(problem.window[1].pad_begin),
      pad_left(problem.window[2].pad_begin) {}

SmallVector<Axis> Patching::space(std::int64_t grain, bool summed) const {
    const auto axis = [&](std::int64_t length, std::int64_t each) {
        return Axis{.length = length, .grain = std::max<std::int64_t>(grain / each, 1), .summed = summed};
    };
    return {axis(images, rows * columns), axis(rows, columns), axis(columns, 1)};
}

Box Patching::box(Side side, int channels) const {
    const std::int64_t halo = side == Side::Inputs ? 1 : 0;
    return {Reach::along(Images),
            Reach::all(),
            Reach::along(channels),
            Reach::all(),
            Reach::window(Row, winograd_side, -halo * pad_top, winograd_side + 2 * halo),
            Reach::window(Column, winograd_side, -halo * pad_left, winograd_side + 2 * halo)};
}

Tensor float_inputs(const ConvProblem& problem) {
    if (problem.x.dtype() == DType::Float32 && problem.x.strides()[ChannelAxis] == 1) return problem.x;
    Tensor x = new_tensor(problem.op, problem.x.shape(), DType::Float32,
                          {BatchAxis, GroupAxis, DepthAxis, HeightAxis, WidthAxis, ChannelAxis});
    copy(problem.op, problem.x, x);
    return x;
}

void Patches::convolve_windows(const Product& product, std::int64_t tap_step) const {
    for_each_window(*this, tap_step, [&](std::int64_t output, std::span<const Segment> taps) {
        Product window = product;
        window.rows = 1;
        window.c = static_cast<float*>(product.c) + output;
        window.segments = taps.data();
        window.segment_count = std::ssize(taps);
        product_kernel(DType::Float32).run(window);
    });
}

void Patches::correlate_windows(const Product& product, std::int64_t tap_step, StrongZeros zeros) const {
    for_each_window(*this, tap_step, [&](std::int64_t output, std::span<const Segment> taps) {
        for (const auto& [input, weights] : taps) {
            run_with_strong_zeros({.rows = product.rows,
                                   .columns = product.columns,
                                   .depth = 1,
                                   .a = static_cast<const float*>(product.a) + input,
                                   .a_row_step = 1,
                                   .b = static_cast<const float*>(product.b) + output,
                                   .c = static_cast<float*>(product.c) + weights,
                                   .c_row_step = product.c_row_step,
                                   .accumulates = true},
                                  DType::Float32, zeros);
        }
    });
}

}  // namespace tilegrad::detail::winograd
