// Convolution as one product per block. The block's inputs are laid out channels-last with their padding, and a
// table of offsets lets the product read each window where it lies.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "tilegrad/backends/cpu/conv/problem.hpp"
#include "tilegrad/backends/cpu/matmul/product.hpp"
#include "tilegrad/backends/cpu/matmul/strong_zeros.hpp"
#include "tilegrad/backends/cpu/tiles/scratch.hpp"
#include "tilegrad/framework/device/launch.hpp"
#include "tilegrad/framework/host_copy.hpp"
#include "tilegrad/framework/memory.hpp"
#include "tilegrad/framework/strided_loop.hpp"

namespace tilegrad::detail {
namespace {

/// The axes of the iteration space.
enum Space { Batch, Depth, Height, Group, Width, Out, In };

/// Fewer pixels than this do not repay fetching the weights.
constexpr std::int64_t least_pixels = 48;
/// The inputs and outputs of this many pixels stay in the level 1 cache while every tap passes by.
constexpr std::int64_t pixels_per_pass = 128;
constexpr Space spatial_axes[] = {Depth, Height, Width};

/// The inputs of one block and group, padding included.
struct Image {
    const std::byte* data;
    std::int64_t batch_step;
    std::array<std::int64_t, 3> steps;
    std::int64_t channel_step = 1;
};

/// The lengths or the steps of a box, for one group.
Ints without_groups(const std::int64_t* all) {
    return {all[BatchAxis], all[ChannelAxis], all[DepthAxis], all[HeightAxis], all[WidthAxis]};
}

/// What the kernels know of a problem.
struct Direct {
    std::array<WindowAxis, 3> window;
    DType dtype;
    bool depthwise;
    StrongZeros zeros;
    bool stages;        ///< The inputs cannot be read where they lie.
    bool along_pixels;  ///< Vectors run along the pixels of a channels-first copy, since the channels are too few.

    Direct(const ConvProblem& problem, bool is_forward)
        : window(problem.window),
          dtype(problem.y.dtype()),
          depthwise(problem.depthwise),
          zeros(problem.zeros),
          stages(problem.x.dtype() != dtype ||
                 (problem.x.strides()[ChannelAxis] != 1 && problem.x.shape()[ChannelAxis] > 1)),
          along_pixels(is_forward && !depthwise && !current_device().options().isolated) {
        // Along the pixels, windows that start in the padding are computed too, and the outputs need a copy that an
        // isolated tile may have no room for.
        auto work = static_cast<double>(problem.out_channels() + 2);
        for (const WindowAxis& axis : window) {
            stages |= axis.pad_begin > 0 || span(axis, axis.output) - axis.pad_begin > axis.input;
            along_pixels &= axis.stride == 1;
            work *= static_cast<double>(span(axis, axis.output)) / static_cast<double>(axis.output);
        }
        // Copying the inputs and the outputs must be repaid by several taps.
        along_pixels &= work < static_cast<double>(product_kernel(dtype).lanes) && taps() >= 4;
        stages |= along_pixels;
    }

    static std::int64_t span(const WindowAxis& axis, std::int64_t outputs) {
        return (outputs - 1) * axis.stride + axis.extent();
    }
    std::int64_t size() const { return static_cast<std::int64_t>(size_of(dtype)); }
    std::int64_t taps() const { return window[0].kernel * window[1].kernel * window[2].kernel; }

    /// The steps of (batch, channel, depth, height, width) in a copy of this shape.
    Ints stage_steps(const Shape& padded) const {
        if (!along_pixels) return dense_strides(padded, Layout::ChannelsLast);
        const Ints plane = dense_strides({padded[0], padded[2], padded[3], padded[4]});
        // An odd number of cache lines spreads the channels over the cache's sets.
        return {plane[0], 16 * (ceil_div(padded[0] * plane[0], 16) | 1), plane[1], plane[2], 1};
    }

    std::int64_t stage_bytes(const Shape& padded) const {
        const int outermost = along_pixels ? 1 : 0;
        return round_up(padded[outermost] * stage_steps(padded)[outermost] * size(), memory_alignment);
    }

    /// For the copy of a block's inputs, and along the pixels for that of its outputs.
    std::size_t staging_bytes(const Shape& piece) const {
        if (!stages) return 0;
        const Shape padded{piece[Batch], piece[depthwise ? Out : In] + (along_pixels ? piece[Out] : 0),
                           span(window[0], piece[Depth]), span(window[1], piece[Height]),
                           span(window[2], piece[Width])};
        element_count("conv", padded);
        return stage_bytes(padded);
    }

    Image image_of(const Block& block, std::int64_t group, Scratch& scratch) const {
        const View& x = block.views[0];
        std::byte* first = x.bytes + group * x.strides[GroupAxis] * static_cast<std::int64_t>(size_of(x.dtype));
        if (!stages)
            return {
                first, x.strides[BatchAxis], {x.strides[DepthAxis], x.strides[HeightAxis], x.strides[WidthAxis]}};

        Shape padded{x.shape[BatchAxis], x.shape[ChannelAxis]};
        for (int i = 0; i < 3; ++i) padded.push_back(span(window[i], block.ranges[spatial_axes[i]].size()));
        const Ints to = stage_steps(padded);
        const std::int64_t bytes = stage_bytes(padded);
        auto* stage = scratch.take<std::byte>(bytes).data();
        const Shape box{padded[0], padded[1], x.shape[DepthAxis], x.shape[HeightAxis], x.shape[WidthAxis]};
        if (box != padded) std::memset(stage, 0, bytes);
        if (std::ranges::count(box, 0) == 0) {
            std::int64_t offset = 0;
            for (int i = 0; i < 3; ++i) {
                const std::int64_t begin =
                    block.ranges[spatial_axes[i]].begin * window[i].stride - window[i].pad_begin;
                offset += (x.origin[DepthAxis + i] - begin) * to[2 + i];
            }
            copy_box(box, {first, x.dtype, without_groups(x.strides).data()},
                     {stage + offset * size(), dtype, to.data()});
        }
        return {stage, to[0], {to[2], to[3], to[4]}, to[1]};
    }

    /// Calls `visit` with the offsets in the image and in `y` of each row of the block's outputs.
    template <class Visit>
    void for_each_row(const Image& image, const View& y, const Visit& visit) const {
        for (std::int64_t n = 0; n < y.shape[BatchAxis]; ++n) {
            for (std::int64_t d = 0; d < y.shape[DepthAxis]; ++d) {
                for (std::int64_t h = 0; h < y.shape[HeightAxis]; ++h) {
                    visit(n * image.batch_step + d * window[0].stride * image.steps[0] +
                              h * window[1].stride * image.steps[1],
                          n * y.strides[BatchAxis] + d * y.strides[DepthAxis] + h * y.strides[HeightAxis]);
                }
            }
        }
    }

    /// Calls `visit` with the offsets in the image and in the weights of each tap, or of each row's first.
    template <class Visit>
    void for_each_tap(const Image& image, const std::int64_t* weight_steps, bool whole_rows,
                      const Visit& visit) const {
        for (std::int64_t d = 0; d < window[0].kernel; ++d) {
            for (std::int64_t h = 0; h < window[1].kernel; ++h) {
                for (std::int64_t w = 0; w < (whole_rows ? 1 : window[2].kernel); ++w) {
                    visit(d * window[0].dilation * image.steps[0] + h * window[1].dilation * image.steps[1] +
                              w * window[2].dilation * image.steps[2],
                          d * weight_steps[0] + h * weight_steps[1] + w * weight_steps[2]);
                }
            }
        }
    }

    /// The weights' rows times the image's, where a row is all the padded pixels of one channel.
    void convolve_along_pixels(const Block& block, std::int64_t group) const {
        const View& y = block.views[1];
        const View& packed = block.views[2];
        const View& bias = block.views[3];
        Scratch scratch(block.scratch);
        const Image image = image_of(block, group, scratch);
        const Shape shape = without_groups(y.shape);
        const Ints steps{image.batch_step, image.channel_step, image.steps[0], image.steps[1], 1};
        const Ints y_steps = without_groups(y.strides);
        const Strided outputs{y.bytes + group * y.strides[GroupAxis] * size(), dtype, y_steps.data()};
        const std::span memory = scratch.take<std::byte>(shape[1] * steps[1] * size());
        const Strided sums{memory.data(), dtype, steps.data()};
        std::ranges::fill(memory, std::byte{0});
        if (!block.first) {
            copy_box(shape, outputs, sums);
        } else if (bias.bytes != nullptr) {
            copy_plane(shape[1], steps[1], {bias.bytes + group * bias.strides[0] * size(), dtype, 1, 0},
                       {memory.data(), dtype, steps[1], 1});
        }
        auto* segments = scratch.take<Segment>(taps()).data();
        std::int64_t count = 0;
        for_each_tap(image, packed.strides + 2, false, [&](std::int64_t in_image, std::int64_t in_weights) {
            segments[count++] = {in_weights, in_image};
        });
        product_kernel(dtype).run(
            {.rows = shape[1],
             .columns = offset_of({shape[0] - 1, 0, shape[2] - 1, shape[3] - 1, shape[4]}, steps.data()),
             .depth = block.ranges[In].size(),
             .a = packed.bytes + group * packed.strides[0] * size(),
             .a_row_step = 1,
             .a_depth_step = packed.shape[6],
             .b = image.data,
             .b_depth_step = steps[1],
             .c = memory.data(),
             .c_row_step = steps[1],
             .segments = segments,
             .segment_count = count,
             .accumulates = true});
        copy_box(shape, sums, outputs);
    }

    void convolve(const Block& block, std::int64_t group) const {
        if (along_pixels) return convolve_along_pixels(block, group);
        const View& y = block.views[1];
        const View& packed = block.views[2];
        const View& bias = block.views[3];
        Scratch scratch(block.scratch);
        const Image image = image_of(block, group, scratch);

        const std::int64_t pixels =
            y.shape[BatchAxis] * y.shape[DepthAxis] * y.shape[HeightAxis] * y.shape[WidthAxis];
        auto* windows = scratch.take<std::int64_t>(pixels).data();
        auto* outputs = scratch.take<std::int64_t>(pixels).data();
        std::int64_t pixel = 0;
        for_each_row(image, y, [&](std::int64_t in_image, std::int64_t in_y) {
            for (std::int64_t w = 0; w < y.shape[WidthAxis]; ++w, ++pixel) {
                windows[pixel] = in_image + w * window[2].stride * image.steps[2];
                outputs[pixel] = in_y + w * y.strides[WidthAxis];
            }
        });

        // The taps of one row are a single run where both sides have no gaps between them.
        const std::int64_t channels = block.ranges[In].size();
        const std::int64_t panel = packed.shape[6];
        const bool whole_rows =
            !depthwise && window[2].dilation * image.steps[2] == channels && packed.strides[4] == channels * panel;
        auto* segments = scratch.take<Segment>(taps()).data();
        std::int64_t segment_count = 0;
        for_each_tap(image, packed.strides + 2, whole_rows,
                     [&](std::int64_t a, std::int64_t b) { segments[segment_count++] = {a, b}; });

        product_kernel(dtype).run(
            {.rows = pixels,
             .columns = y.shape[ChannelAxis],
             .depth = whole_rows ? channels * window[2].kernel : channels,
             .a = image.data,
             .a_rows = windows,
             .b = packed.bytes + group * packed.strides[0] * size(),
             .b_depth_step = panel,
             .b_panel_step = packed.strides[1],
             .c = y.bytes + group * y.strides[GroupAxis] * size(),
             .c_rows = outputs,
             .segments = segments,
             .segment_count = segment_count,
             .bias = bias.bytes == nullptr ? nullptr : bias.bytes + group * bias.strides[0] * size(),
             .accumulates = !block.first,
             .per_column = depthwise});
    }

    /// Of the inputs in `image`.
    double magnitude_sum(const Block& block, const Image& image) const {
        const std::int64_t* box = block.views[0].shape;
        std::int64_t shape[] = {box[BatchAxis], 0, 0, 0, box[ChannelAxis]};
        for (int i = 0; i < 3; ++i) shape[1 + i] = span(window[i], block.ranges[spatial_axes[i]].size());
        const std::int64_t strides[] = {image.batch_step, image.steps[0], image.steps[1], image.steps[2], 1};
        return detail::magnitude_sum({const_cast<std::byte*>(image.data), dtype, 5, nullptr, shape, strides});
    }

    void correlate(const Block& block, std::int64_t group) const {
        const View& y = block.views[1];
        const View& result = block.views[2];
        Scratch scratch(block.scratch);
        const Image image = image_of(block, group, scratch);

        const std::int64_t channels = block.ranges[In].size();
        auto* inputs = scratch.take<std::int64_t>(taps() * channels).data();
        auto* totals = scratch.take<std::int64_t>(taps() * channels).data();
        std::int64_t row = 0;
        for_each_tap(image, result.strides + 1, false, [&](std::int64_t in_image, std::int64_t in_result) {
            for (std::int64_t c = 0; c < channels; ++c, ++row) {
                inputs[row] = in_image + c;
                totals[row] = in_result + c * result.strides[4];
            }
        });
        auto* segments =
            scratch.take<Segment>(y.shape[BatchAxis] * y.shape[DepthAxis] * y.shape[HeightAxis]).data();
        std::int64_t segment_count = 0;
        for_each_row(image, y, [&](std::int64_t a, std::int64_t b) { segments[segment_count++] = {a, b}; });

        const bool is_finite = std::isfinite(zeros.second ? magnitude_sum(block, image) : detail::magnitude_sum(y));
        const auto multiply = [&](const Product& product) {
            is_finite ? product_kernel(dtype).run(product) : run_with_strong_zeros(product, dtype, zeros);
        };
        const std::int64_t per_pass = std::max<std::int64_t>(pixels_per_pass / y.shape[WidthAxis], 1);
        for (std::int64_t done = 0; done < segment_count; done += per_pass) {
            multiply({.rows = row,
                      .columns = y.shape[ChannelAxis],
                      .depth = y.shape[WidthAxis],
                      .a = image.data,
                      .a_depth_step = window[2].stride * image.steps[2],
                      .a_rows = inputs,
                      .b = y.bytes + group * y.strides[GroupAxis] * size(),
                      .b_depth_step = y.strides[WidthAxis],
                      .c = result.bytes + group * result.strides[0] * size(),
                      .c_rows = totals,
                      .segments = segments + done,
                      .segment_count = std::min(per_pass, segment_count - done),
                      .accumulates = !block.first || done > 0,
                      .per_column = depthwise});
        }
    }
};

/// The space and the cost that both directions share. Pixels or input channels are summed.
Work work_for(const ConvProblem& problem, bool sums_pixels) {
    const Shape& shape = problem.y.shape();
    const std::int64_t panel = product_kernel(problem.y.dtype()).panel;
    const std::int64_t row = shape[WidthAxis];
    const std::int64_t plane = shape[HeightAxis] * row;
    const auto pixels = [&](std::int64_t length, std::int64_t each) {
        return Axis{.length = length, .grain = ceil_div(least_pixels, each), .summed = sums_pixels};
    };
    const double lanes_idle =
        static_cast<double>(round_up(problem.out_channels(), 8)) / static_cast<double>(problem.out_channels());
    return {.name = problem.op,
            .space = {pixels(shape[BatchAxis], shape[DepthAxis] * plane),
                      pixels(shape[DepthAxis], plane),
                      pixels(shape[HeightAxis], row),
                      {problem.groups()},
                      {.length = row, .grain = 2 * least_pixels, .summed = sums_pixels},
                      {.length = problem.out_channels(), .grain = 64, .unit = panel},
                      {.length = problem.in_channels(), .grain = 192, .summed = !sums_pixels}},
            .cost = (static_cast<double>(problem.taps()) * multiply_add_cost * lanes_idle +
                     1 / static_cast<double>(problem.in_channels())) *
                    static_cast<double>(size_of(problem.y.dtype())) / 4};
}

Box input_box(const ConvProblem& problem) {
    Box box{Reach::along(Batch), Reach::along(Group), Reach::along(problem.depthwise ? Out : In)};
    for (int i = 0; i < 3; ++i) {
        const WindowAxis& axis = problem.window[i];
        box.push_back(Reach::window(spatial_axes[i], axis.stride, -axis.pad_begin, axis.extent()));
    }
    return box;
}

Box output_box() {
    return {Reach::along(Batch), Reach::along(Group),  Reach::along(Out),
            Reach::along(Depth), Reach::along(Height), Reach::along(Width)};
}

/// Room for two tables of `offsets` and one of `segments`.
std::size_t table_bytes(std::int64_t offsets, std::int64_t segments) {
    return 2 * offsets * sizeof(std::int64_t) + segments * sizeof(Segment) + 3 * memory_alignment;
}

}  // namespace

void convolve_directly(const ConvProblem& problem, const Tensor& packed, const Tensor& bias) {
    const Direct direct(problem, true);
    const Reach all = Reach::all();
    const Reach panels = Reach::linear(Out, 1, 0, 0, packed.shape().back());
    Work work = work_for(problem, false);
    work.operands = {reads(problem.x, input_box(problem)), writes(problem.y, output_box()),
                     reads(packed, {Reach::along(Group), panels, all, all, all, Reach::along(In), all}),
                     reads(bias, {Reach::along(Group), Reach::along(Out)})};
    work.scratch = [&](const Shape& piece) {
        return direct.staging_bytes(piece) +
               table_bytes(piece[Batch] * piece[Depth] * piece[Height] * piece[Width], direct.taps());
    };
    launch(work, [direct](const Block& block) {
        for (std::int64_t group = 0; group < block.ranges[Group].size(); ++group) direct.convolve(block, group);
    });
}

void correlate_directly(const ConvProblem& problem, const Tensor& taps) {
    const Direct direct(problem, false);
    const Reach all = Reach::all();
    Work work = work_for(problem, true);
    work.operands = {reads(problem.x, input_box(problem)), reads(problem.y, output_box()),
                     sums(taps, {Reach::along(Group), all, all, all, Reach::along(In), Reach::along(Out)})};
    work.scratch = [&](const Shape& piece) {
        return direct.staging_bytes(piece) +
               table_bytes(direct.taps() * piece[In], piece[Batch] * piece[Depth] * piece[Height]);
    };
    launch(work, [direct](const Block& block) {
        for (std::int64_t group = 0; group < block.ranges[Group].size(); ++group) direct.correlate(block, group);
    });
}

}  // namespace tilegrad::detail
