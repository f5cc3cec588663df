// 3x3 convolutions by Winograd's method: transform a batch of patches, multiply 36 matrices, transform back.
#include <algorithm>

#include "tilegrad/backends/cpu/conv/winograd_patches.hpp"
#include "tilegrad/framework/host_copy.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail::winograd {
namespace {

/// The patches that are multiplied together: enough to repay fetching the weights, few enough to stay in cache.
constexpr std::int64_t patches_per_pass = 32;
constexpr std::int64_t least_channels = 8;

/// The spectra of one pass: for each of the 36 points, a matrix of patches by channels.
struct Spectra {
    float* data;
    std::int64_t width;
    std::int64_t step;

    Spectra(void* place, std::int64_t patches, std::int64_t channels)
        : data(static_cast<float*>(place)),
          width(round_up(channels, transforms().lanes)),
          step(point_step(std::min(patches, patches_per_pass) * width)) {}

    std::size_t bytes() const { return winograd_points * step * sizeof(float); }
    Spectrum of_patch(std::int64_t patch) const { return {data + patch * width, step}; }
    float* at_point(std::int64_t point) const { return data + point * step; }
};

std::size_t scratch_bytes(const Shape& piece) {
    const std::int64_t patches = piece[Images] * piece[Row] * piece[Column];
    return Spectra(nullptr, patches, piece[InChannel]).bytes() +
           Spectra(nullptr, patches, piece[OutChannel]).bytes();
}

/// The spectra that a block's patches pass through.
struct Passes {
    explicit Passes(const Patches& of_block)
        : patches(of_block),
          inputs(patches.block.scratch, patches.count(), patches.block.ranges[InChannel].size()),
          outputs(patches.block.scratch + inputs.bytes(), patches.count(),
                  patches.block.ranges[OutChannel].size()) {}

    /// Transforms the inputs of each pass, then calls `visit(first, length)`.
    void for_each(const auto& visit) const {
        const auto transform = transforms().from_inputs;
        const std::int64_t count = patches.count();
        const std::int64_t per_pass = ceil_div(count, ceil_div(count, patches_per_pass));
        const View& x = patches.block.views[0];
        for (std::int64_t first = 0; first < count; first += per_pass) {
            const std::int64_t length = std::min(per_pass, count - first);
            patches.for_each(x, Side::Inputs, first, length, [&](std::int64_t i, const PixelGrid& grid) {
                transform(grid, inputs.of_patch(i), x.shape[ChannelAxis]);
            });
            visit(first, length);
        }
    }

    const Patches& patches;
    Spectra inputs;
    Spectra outputs;
};

void clear(const View& view) {
    fill_box({view.shape, view.shape + view.rank}, 0, {view.bytes, view.dtype, view.strides});
}

/// The other operands are the weights' spectra, the bias and the packed weights.
void convolve_block(const Block& block, const Patches& patches) {
    const View& packed = block.views[4];
    if (!is_moderate(block.views[0]) || !is_moderate(packed)) {
        return patches.convolve_windows({.columns = block.ranges[OutChannel].size(),
                                         .depth = block.ranges[InChannel].size(),
                                         .a = block.views[0].bytes,
                                         .b = packed.bytes,
                                         .b_depth_step = packed.shape[6],
                                         .b_panel_step = packed.strides[1],
                                         .c = block.views[1].bytes,
                                         .bias = block.views[3].bytes,
                                         .accumulates = !block.first},
                                        packed.strides[4]);
    }
    const View& weights = block.views[2];
    const std::int64_t out_channels = block.ranges[OutChannel].size();
    const auto multiply = product_kernel(DType::Float32).run;
    const auto transform = transforms().to_outputs;
    const Passes passes(patches);
    passes.for_each([&](std::int64_t first, std::int64_t length) {
        for (std::int64_t point = 0; point < winograd_points; ++point) {
            multiply({.rows = length,
                      .columns = round_up(out_channels, transforms().lanes),
                      .depth = block.ranges[InChannel].size(),
                      .a = passes.inputs.at_point(point),
                      .a_row_step = passes.inputs.width,
                      .b = weights.data<float>() + point * weights.strides[0],
                      .b_depth_step = weights.shape[3],
                      .b_panel_step = weights.strides[1],
                      .c = passes.outputs.at_point(point),
                      .c_row_step = passes.outputs.width});
        }
        patches.for_each(block.views[1], Side::Outputs, first, length, [&](std::int64_t i, const PixelGrid& grid) {
            transform(passes.outputs.of_patch(i), grid, out_channels, block.views[3].data<float>(), !block.first);
        });
    });
}

/// The other operands are the totals of the spectra, and those of the blocks that go window by window.
void correlate_block(const Block& block, const Patches& patches, StrongZeros zeros) {
    const View& totals = block.views[2];
    if (block.first) clear(block.views[3]);
    if (!is_moderate(block.views[0]) || !is_moderate(block.views[1])) {
        if (block.first) clear(totals);
        return patches.correlate_windows({.rows = block.ranges[InChannel].size(),
                                          .columns = block.ranges[OutChannel].size(),
                                          .a = block.views[0].bytes,
                                          .b = block.views[1].bytes,
                                          .c = block.views[3].bytes,
                                          .c_row_step = block.views[3].strides[4]},
                                         block.views[3].strides[3], zeros);
    }
    const auto multiply = product_kernel(DType::Float32).run;
    const auto transform = transforms().from_outputs;
    const Passes passes(patches);
    passes.for_each([&](std::int64_t first, std::int64_t length) {
        patches.for_each(block.views[1], Side::Outputs, first, length, [&](std::int64_t i, const PixelGrid& grid) {
            transform(grid, passes.outputs.of_patch(i), block.ranges[OutChannel].size());
        });
        for (std::int64_t point = 0; point < winograd_points; ++point) {
            multiply({.rows = block.ranges[InChannel].size(),
                      .columns = passes.outputs.width,
                      .depth = length,
                      .a = passes.inputs.at_point(point),
                      .a_row_step = 1,
                      .a_depth_step = passes.inputs.width,
                      .b = passes.outputs.at_point(point),
                      .b_depth_step = passes.outputs.width,
                      .c = totals.data<float>() + point * totals.strides[0],
                      .c_row_step = totals.strides[1],
                      .accumulates = !block.first || first > 0});
        }
    });
}

/// Launches `run` with the inputs, the outputs and then `others` as its operands.
void launch_patches(const ConvProblem& problem, bool sums_patches, const std::vector<Operand>& others,
                    const auto& run) {
    const Patching whole(problem);
    const Tensor x = float_inputs(problem);
    const auto in = static_cast<double>(problem.in_channels());
    const auto out = static_cast<double>(problem.out_channels());
    Work work{.name = problem.op,
              .space = whole.space(patches_per_pass, sums_patches),
              .operands = {reads(x, whole.box(Side::Inputs, InChannel)),
                           (sums_patches ? reads : writes)(problem.y, whole.box(Side::Outputs, OutChannel))},
              .cost = winograd_points * multiply_add_cost + transform_cost * (in + out) / (in * out),
              .scratch = scratch_bytes};
    // Only the weights are packed in panels.
    const std::int64_t unit = sums_patches ? transforms().lanes : product_kernel(DType::Float32).panel;
    work.space.push_back({.length = problem.out_channels(), .grain = 128, .unit = unit});
    work.space.push_back({.length = problem.in_channels(), .grain = 192, .summed = !sums_patches});
    work.operands.insert(work.operands.end(), others.begin(), others.end());
    launch(work, [=](const Block& block) { run(block, Patches{block, whole}); });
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

bool suits(const ConvProblem& problem) {
    const auto& [depth, height, width] = problem.window;
    const auto is_plain = [](const WindowAxis& axis) {
        return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
    };
    const bool is_flat = depth.kernel == 1 && depth.input == 1 && depth.output == 1 && depth.pad_begin == 0;
    if (problem.y.dtype() != DType::Float32 || !is_flat || !is_plain(height) || !is_plain(width)) return false;
    if (problem.groups() > 1 || std::min(problem.in_channels(), problem.out_channels()) < least_channels)
        return false;
    // Patches that hang over the edge are wasted, and few patches do not repay transforming the weights.
    const Patching whole(problem);
    return 8 * whole.rows * whole.columns <= height.output * width.output &&
           (whole.count() >= patches_per_pass || is_deep(problem));
}

void convolve(const ConvProblem& problem, const Tensor& packed, const Tensor& bias) {
    const Tensor spectra = weight_spectra(problem.op, packed);
    const Reach panels = Reach::linear(OutChannel, 1, 0, 0, spectra.shape().back());
    const Reach all = Reach::all();
    launch_patches(
        problem, false,
        {reads(spectra, {all, panels, Reach::along(InChannel), all}), reads(bias, {all, Reach::along(OutChannel)}),
         reads(packed, {all, panels, all, all, all, Reach::along(InChannel), all})},
        &convolve_block);
}

void correlate(const ConvProblem& problem, const Tensor& taps) {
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

}  // namespace tilegrad::detail::winograd
