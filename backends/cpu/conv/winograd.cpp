// 3x3 convolutions by Winograd's method: transform a batch of patches, multiply 36 matrices, transform back.
#include <algorithm>

#include "tilegrad/backends/cpu/conv/problem.hpp"
#include "tilegrad/backends/cpu/conv/winograd_transforms.hpp"
#include "tilegrad/backends/cpu/matmul/product.hpp"
#include "tilegrad/backends/cpu/matmul/strong_zeros.hpp"
#include "tilegrad/backends/cpu/simd/dispatch.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/device/launch.hpp"
#include "tilegrad/framework/host_copy.hpp"
#include "tilegrad/framework/strided_loop.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

/// The axes of the iteration space. Rows and columns count patches.
enum PatchSpace { Images, Row, Column, OutChannel, InChannel };

/// The patches that are multiplied together: enough to repay fetching the weights, few enough to stay in cache.
constexpr std::int64_t patches_per_pass = 32;
constexpr std::int64_t least_channels = 8;
/// The time to transform one channel of one patch, in copies of one float.
constexpr double transform_cost = 50;

const WinogradTransforms& transforms() { return kernels<WinogradTransforms>(); }

/// Whether the values in `box` are so far from overflow that no transform or product of them gets there.
bool is_moderate(const View& box) { return magnitude_sum(box) < 1e15; }

std::int64_t patches_along(const WindowAxis& axis) { return ceil_div(axis.output, winograd_side); }

/// The spectra of one pass: for each of the 36 points, a matrix of patches by channels.
struct Spectra {
    float* data;
    std::int64_t width;
    std::int64_t step;

    Spectra(void* place, std::int64_t patches, std::int64_t channels)
        : data(static_cast<float*>(place)),
          width(round_up(channels, transforms().lanes)),
          // An odd number of cache lines, so that the 36 matrices fall into different sets.
          step(16 * (ceil_div(std::min(patches, patches_per_pass) * width, 16) | 1)) {}

    std::size_t bytes() const { return winograd_points * step * sizeof(float); }
    Spectrum of_patch(std::int64_t patch) const { return {data + patch * width, step}; }
    float* at_point(std::int64_t point) const { return data + point * step; }
};

std::size_t scratch_bytes(const Shape& piece) {
    const std::int64_t patches = piece[Images] * piece[Row] * piece[Column];
    return Spectra(nullptr, patches, piece[InChannel]).bytes() +
           Spectra(nullptr, patches, piece[OutChannel]).bytes();
}

/// The patches of one block, in row-major order.
class Patches {
public:
    Patches(const Block& block, std::int64_t pad_top, std::int64_t pad_left)
        : block_(block),
          pad_top_(pad_top),
          pad_left_(pad_left),
          count(block.ranges[Images].size() * block.ranges[Row].size() * block.ranges[Column].size()),
          inputs(block.scratch, count, block.ranges[InChannel].size()),
          outputs(block.scratch + inputs.bytes(), count, block.ranges[OutChannel].size()) {}

    /// Calls `visit(i, grid)` for the `length` patches from `first` on, of the inputs (0) or the outputs (1).
    template <class Visit>
    void for_each(int operand, std::int64_t first, std::int64_t length, const Visit& visit) const {
        const View& view = block_.views[operand];
        const Range rows = block_.ranges[Row];
        const Range columns = block_.ranges[Column];
        std::int64_t column = first % columns.size();
        std::int64_t row = first / columns.size() % rows.size();
        std::int64_t image = first / columns.size() / rows.size();
        for (std::int64_t i = 0; i < length; ++i) {
            const std::int64_t top =
                (rows.begin + row) * winograd_side - (operand == 0 ? pad_top_ : 0) - view.origin[HeightAxis];
            const std::int64_t left =
                (columns.begin + column) * winograd_side - (operand == 0 ? pad_left_ : 0) - view.origin[WidthAxis];
            visit(i, PixelGrid{view.data<float>(),
                               image * view.strides[BatchAxis] + top * view.strides[HeightAxis] +
                                   left * view.strides[WidthAxis],
                               view.strides[HeightAxis],
                               view.strides[WidthAxis],
                               {-top, view.shape[HeightAxis] - top},
                               {-left, view.shape[WidthAxis] - left}});
            if (++column < columns.size()) continue;
            column = 0;
            if (++row < rows.size()) continue;
            row = 0;
            ++image;
        }
    }

    /// Transforms the inputs of each pass, then calls `visit(first, length)`.
    template <class Visit>
    void for_each_pass(const Visit& visit) const {
        const auto transform = transforms().from_inputs;
        const std::int64_t per_pass = ceil_div(count, ceil_div(count, patches_per_pass));
        for (std::int64_t first = 0; first < count; first += per_pass) {
            const std::int64_t length = std::min(per_pass, count - first);
            for_each(0, first, length, [&](std::int64_t i, const PixelGrid& grid) {
                transform(grid, inputs.of_patch(i), block_.ranges[InChannel].size());
            });
            visit(first, length);
        }
    }

    /// The row or column in the inputs' box that `tap` meets for the output at `position` in the outputs' box.
    std::int64_t input_for(ImageAxis axis, std::int64_t position, std::int64_t tap) const {
        return block_.views[1].origin[axis] + position + tap - (axis == HeightAxis ? pad_top_ : pad_left_) -
               block_.views[0].origin[axis];
    }

private:
    const Block& block_;
    std::int64_t pad_top_;
    std::int64_t pad_left_;

public:
    std::int64_t count;
    Spectra inputs;
    Spectra outputs;
};

/// The offset of a pixel in a box of inputs or outputs.
std::int64_t pixel_offset(const View& view, std::int64_t image, std::int64_t row, std::int64_t column) {
    return image * view.strides[BatchAxis] + row * view.strides[HeightAxis] + column * view.strides[WidthAxis];
}

/// Calls `visit(tap_row, tap_column, offset of the input)` for the taps of an output that meet no padding.
void for_each_tap(const View& x, const Patches& patches, const Ints& output, const auto& visit) {
    for (std::int64_t i = 0; i < 3; ++i) {
        for (std::int64_t j = 0; j < 3; ++j) {
            const std::int64_t row = patches.input_for(HeightAxis, output[1], i);
            const std::int64_t column = patches.input_for(WidthAxis, output[2], j);
            if (row < 0 || row >= x.shape[HeightAxis] || column < 0 || column >= x.shape[WidthAxis]) continue;
            visit(i, j, pixel_offset(x, output[0], row, column));
        }
    }
}

/// Calls `visit({image, row, column}, address)` for each output of a block.
void for_each_output(const View& y, const auto& visit) {
    const std::int64_t shape[] = {y.shape[BatchAxis], y.shape[HeightAxis], y.shape[WidthAxis]};
    for_each_index(shape, 3,
                   [&](const Ints& at) { visit(at, y.data<float>() + pixel_offset(y, at[0], at[1], at[2])); });
}

void convolve_windows(const Block& block, const Patches& patches) {
    const View& x = block.views[0];
    const View& packed = block.views[4];
    for_each_output(block.views[1], [&](const Ints& output, float* y) {
        Segment segments[9];
        std::int64_t count = 0;
        for_each_tap(x, patches, output, [&](std::int64_t i, std::int64_t j, std::int64_t input) {
            segments[count++] = {input, i * packed.strides[3] + j * packed.strides[4]};
        });
        product_kernel(DType::Float32)
            .run({.rows = 1,
                  .columns = block.ranges[OutChannel].size(),
                  .depth = block.ranges[InChannel].size(),
                  .a = x.bytes,
                  .b = packed.bytes,
                  .b_depth_step = packed.shape[6],
                  .b_panel_step = packed.strides[1],
                  .c = y,
                  .segments = segments,
                  .segment_count = count,
                  .bias = block.views[3].bytes,
                  .accumulates = !block.first});
    });
}

void correlate_windows(const Block& block, const Patches& patches, StrongZeros zeros) {
    const View& x = block.views[0];
    const View& taps = block.views[3];
    for_each_output(block.views[1], [&](const Ints& output, const float* y) {
        for_each_tap(x, patches, output, [&](std::int64_t i, std::int64_t j, std::int64_t input) {
            run_with_strong_zeros({.rows = block.ranges[InChannel].size(),
                                   .columns = block.ranges[OutChannel].size(),
                                   .depth = 1,
                                   .a = x.data<float>() + input,
                                   .a_row_step = 1,
                                   .b = y,
                                   .c = taps.data<float>() + i * taps.strides[2] + j * taps.strides[3],
                                   .c_row_step = taps.strides[4],
                                   .accumulates = true},
                                  DType::Float32, zeros);
        });
    });
}

void clear(const View& view) {
    fill_box({view.shape, view.shape + view.rank}, 0, {view.bytes, view.dtype, view.strides});
}

/// The other operands are the weights' spectra, the bias and the packed weights.
void convolve_block(const Block& block, const Patches& patches) {
    if (!is_moderate(block.views[0]) || !is_moderate(block.views[4])) return convolve_windows(block, patches);
    const View& weights = block.views[2];
    const std::int64_t out_channels = block.ranges[OutChannel].size();
    const auto multiply = product_kernel(DType::Float32).run;
    const auto transform = transforms().to_outputs;
    patches.for_each_pass([&](std::int64_t first, std::int64_t length) {
        for (std::int64_t point = 0; point < winograd_points; ++point) {
            multiply({.rows = length,
                      .columns = round_up(out_channels, transforms().lanes),
                      .depth = block.ranges[InChannel].size(),
                      .a = patches.inputs.at_point(point),
                      .a_row_step = patches.inputs.width,
                      .b = weights.data<float>() + point * weights.strides[0],
                      .b_depth_step = weights.shape[3],
                      .b_panel_step = weights.strides[1],
                      .c = patches.outputs.at_point(point),
                      .c_row_step = patches.outputs.width});
        }
        patches.for_each(1, first, length, [&](std::int64_t i, const PixelGrid& grid) {
            transform(patches.outputs.of_patch(i), grid, out_channels, block.views[3].data<float>(), !block.first);
        });
    });
}

/// The other operands are the totals of the spectra, and those of the blocks that go window by window.
void correlate_block(const Block& block, const Patches& patches, StrongZeros zeros) {
    const View& totals = block.views[2];
    if (block.first) clear(block.views[3]);
    if (!is_moderate(block.views[0]) || !is_moderate(block.views[1])) {
        if (block.first) clear(totals);
        return correlate_windows(block, patches, zeros);
    }
    const auto multiply = product_kernel(DType::Float32).run;
    const auto transform = transforms().from_outputs;
    patches.for_each_pass([&](std::int64_t first, std::int64_t length) {
        patches.for_each(1, first, length, [&](std::int64_t i, const PixelGrid& grid) {
            transform(grid, patches.outputs.of_patch(i), block.ranges[OutChannel].size());
        });
        for (std::int64_t point = 0; point < winograd_points; ++point) {
            multiply({.rows = block.ranges[InChannel].size(),
                      .columns = patches.outputs.width,
                      .depth = length,
                      .a = patches.inputs.at_point(point),
                      .a_row_step = 1,
                      .a_depth_step = patches.inputs.width,
                      .b = patches.outputs.at_point(point),
                      .b_depth_step = patches.outputs.width,
                      .c = totals.data<float>() + point * totals.strides[0],
                      .c_row_step = totals.strides[1],
                      .accumulates = !block.first || first > 0});
        }
    });
}

/// Launches `run` with the inputs, the outputs and then `others` as its operands.
void launch_patches(const ConvProblem& problem, bool sums_patches, const std::vector<Operand>& others,
                    const auto& run) {
    Tensor x = problem.x;
    if (x.dtype() != DType::Float32 || x.strides()[ChannelAxis] != 1) {
        x = new_tensor(problem.op, x.shape(), DType::Float32,
                       {BatchAxis, GroupAxis, DepthAxis, HeightAxis, WidthAxis, ChannelAxis});
        copy(problem.op, problem.x, x);
    }
    const std::int64_t rows = patches_along(problem.window[1]);
    const std::int64_t columns = patches_along(problem.window[2]);
    const std::int64_t pad_top = problem.window[1].pad_begin;
    const std::int64_t pad_left = problem.window[2].pad_begin;
    const auto patches = [&](std::int64_t length, std::int64_t each) {
        return Axis{
            .length = length, .grain = std::max<std::int64_t>(patches_per_pass / each, 1), .summed = sums_patches};
    };
    const auto box = [](PatchSpace channels, std::int64_t top, std::int64_t left, std::int64_t side) {
        return Box{Reach::along(Images),
                   Reach::all(),
                   Reach::along(channels),
                   Reach::all(),
                   Reach::window(Row, winograd_side, -top, side),
                   Reach::window(Column, winograd_side, -left, side)};
    };
    const auto in = static_cast<double>(problem.in_channels());
    const auto out = static_cast<double>(problem.out_channels());
    Work work{
        .name = problem.op,
        .space = {patches(x.shape()[BatchAxis], rows * columns),
                  patches(rows, columns),
                  patches(columns, 1),
                  {.length = problem.out_channels(), .grain = 128, .unit = product_kernel(DType::Float32).panel},
                  {.length = problem.in_channels(), .grain = 192, .summed = !sums_patches}},
        .operands = {reads(x, box(InChannel, pad_top, pad_left, winograd_side + 2)),
                     (sums_patches ? reads : writes)(problem.y, box(OutChannel, 0, 0, winograd_side))},
        .cost = winograd_points * multiply_add_cost + transform_cost * (in + out) / (in * out),
        .scratch = scratch_bytes};
    work.operands.insert(work.operands.end(), others.begin(), others.end());
    launch(work, [=](const Block& block) { run(block, Patches(block, pad_top, pad_left)); });
}

/// The spectra (point, panel, in, column) of packed weights.
Tensor weight_spectra(std::string_view op, const Tensor& packed) {
    const std::int64_t panel = packed.shape()[6];
    Tensor spectra = new_tensor(op, {winograd_points, packed.shape()[1], packed.shape()[5], panel}, DType::Float32);
    const Reach all = Reach::all();
    launch({.name = op,
            .space = {{packed.shape()[1]}, {packed.shape()[5]}},
            .operands = {reads(packed, {all, Reach::along(0), all, all, all, Reach::along(1), all}),
                         writes(spectra, {all, Reach::along(0), Reach::along(1), all})},
            .cost = transform_cost * static_cast<double>(panel)},
           [panel](const Block& block) {
               const View& taps = block.views[0];
               const View& result = block.views[1];
               for (std::int64_t p = 0; p < result.shape[1]; ++p) {
                   transforms().from_taps(
                       {taps.data<float>(), p * taps.strides[1], taps.strides[3], taps.strides[4], {0, 3}, {0, 3}},
                       {result.data<float>() + p * result.strides[1], result.strides[0]}, result.shape[2] * panel);
               }
           });
    return spectra;
}

}  // namespace

bool suits_winograd(const ConvProblem& problem) {
    const auto& [depth, height, width] = problem.window;
    const auto is_plain = [](const WindowAxis& axis) {
        return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
    };
    const bool is_flat = depth.kernel == 1 && depth.input == 1 && depth.output == 1 && depth.pad_begin == 0;
    if (problem.y.dtype() != DType::Float32 || !is_flat || !is_plain(height) || !is_plain(width)) return false;
    if (problem.groups() > 1 || std::min(problem.in_channels(), problem.out_channels()) < least_channels)
        return false;
    // Patches that hang over the edge are wasted, and few patches do not repay transforming the weights.
    const std::int64_t patches = patches_along(height) * patches_along(width);
    return 8 * patches <= height.output * width.output &&
           patches * problem.y.shape()[BatchAxis] >= patches_per_pass;
}

void convolve_by_winograd(const ConvProblem& problem, const Tensor& packed, const Tensor& bias) {
    const Tensor spectra = weight_spectra(problem.op, packed);
    const Reach panels = Reach::linear(OutChannel, 1, 0, 0, spectra.shape().back());
    const Reach all = Reach::all();
    launch_patches(
        problem, false,
        {reads(spectra, {all, panels, Reach::along(InChannel), all}), reads(bias, {all, Reach::along(OutChannel)}),
         reads(packed, {all, panels, all, all, all, Reach::along(InChannel), all})},
        &convolve_block);
}

void correlate_by_winograd(const ConvProblem& problem, const Tensor& taps) {
    const std::int64_t lanes = transforms().lanes;
    const std::int64_t width = round_up(problem.out_channels(), lanes);
    const Tensor spectra = new_tensor(problem.op, {winograd_points, problem.in_channels(), width}, DType::Float32);
    const Reach all = Reach::all();
    // The blocks at the end also write the spare lanes.
    struct ToWholeVectors final : Reach::Table {
        Range reach(Range piece) const override { return {piece.begin, round_up(piece.end, transforms().lanes)}; }
    };
    static const ToWholeVectors whole_vectors;
    launch_patches(problem, true,
                   {sums(spectra, {all, Reach::along(InChannel), Reach::by_table(OutChannel, whole_vectors)}),
                    sums(taps, {all, all, all, all, Reach::along(InChannel), Reach::along(OutChannel)})},
                   [zeros = problem.zeros](const Block& block, const Patches& patches) {
                       correlate_block(block, patches, zeros);
                   });
    launch({.name = problem.op,
            .space = {{problem.in_channels()}, {.length = problem.out_channels(), .grain = 256}},
            .operands = {reads(spectra, {all, Reach::along(0), Reach::along(1)}),
                         updates(taps, {all, all, all, all, Reach::along(0), Reach::along(1)})},
            .cost = transform_cost},
           [](const Block& block) {
               const View& totals = block.views[0];
               const View& result = block.views[1];
               for (std::int64_t c = 0; c < totals.shape[1]; ++c) {
                   transforms().to_taps({totals.data<float>() + c * totals.strides[1], totals.strides[0]},
                                        {result.data<float>(),
                                         c * result.strides[4],
                                         result.strides[2],
                                         result.strides[3],
                                         {0, 3},
                                         {0, 3}},
                                        totals.shape[2], nullptr, true);
               }
           });
}

}  // namespace tilegrad::detail
