// Winograd's method for deep layers, whose weights outweigh their images. The spectra of such weights would not fit
// any cache, so they exist only a tile at a time, and those of the patches are made beforehand.
#include <algorithm>
#include <cmath>

#include "tilegrad/backends/cpu/conv/winograd_patches.hpp"
#include "tilegrad/backends/cpu/matmul/strong_zeros.hpp"
#include "tilegrad/backends/cpu/tiles/scratch.hpp"
#include "tilegrad/framework/host_copy.hpp"
#include "tilegrad/framework/strided_loop.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail::winograd {
namespace {

/// The inputs of a tile of weights, and its outputs.
constexpr std::int64_t tile_side = 64;
/// The patches that share one transform of the weights. Their outputs' spectra stay in the level 2 cache.
constexpr std::int64_t patches_per_tile = 64;
/// This many rows of a tile's outputs stay in the level 1 cache.
constexpr std::int64_t patches_per_sum = 128;

/// The axes of a weight, and those of the spectra of an image.
enum WeightAxis : std::uint8_t { Outputs = 1, Inputs, TapRow = 4, TapColumn };
enum SpectraAxis : std::uint8_t { Tile, Point, FirstOfPatch };

/// Calls `visit` with the channels of each tile.
void for_each_tile(std::int64_t length, const auto& visit) {
    for (std::int64_t first = 0; first < length; first += tile_side)
        visit(Range{first, std::min(first + tile_side, length)});
}

PixelGrid from_channel(PixelGrid grid, std::int64_t channel) {
    grid.corner += channel;
    return grid;
}

/// The offset of each of a block's patches in its box of spectra.
std::span<std::int64_t> patch_offsets(const Patches& patches, const View& spectra, Scratch& scratch) {
    const std::span offsets = scratch.take<std::int64_t>(patches.count());
    std::int64_t* next = offsets.data();
    for_each_index(spectra.shape + FirstOfPatch, 3,
                   [&](const Ints& patch) { *next++ = offset_of(patch, spectra.strides + FirstOfPatch); });
    return offsets;
}

Box spectra_box(int channels) {
    return {Reach::linear(channels, 1, 0, 0, tile_side),
            Reach::all(),
            Reach::along(Images),
            Reach::along(Row),
            Reach::along(Column),
            Reach::all()};
}

/// The spectra (tile, point, image, row, column, channel of the tile) of the inputs or the outputs. Point 0 is NaN
/// around values that are not moderate, and so are then its products.
Tensor spectra_of(std::string_view op, const Tensor& image, const Patching& whole, Side side) {
    constexpr int channel_axis = 3;
    const std::int64_t tiles = ceil_div(image.size(ChannelAxis), tile_side);
    const std::int64_t step = point_step(whole.count() * tile_side);
    Tensor spectra = strided_view(new_tensor(op, {tiles, winograd_points, step}, DType::Float32),
                                  {tiles, winograd_points, whole.images, whole.rows, whole.columns, tile_side},
                                  {winograd_points * step, step, whole.rows * whole.columns * tile_side,
                                   whole.columns * tile_side, tile_side, 1});
    Work work{.name = op,
              .space = whole.space(16),
              .operands = {reads(image, whole.box(side, channel_axis)), writes(spectra, spectra_box(channel_axis))},
              .cost = transform_cost,
              .scratch = [](const Shape& piece) {
                  return piece[Images] * piece[Row] * piece[Column] * sizeof(std::int64_t);
              }};
    work.space.push_back({.length = image.size(ChannelAxis), .grain = 128, .unit = tile_side});
    launch(work, [=](const Block& block) {
        const Patches patches{block, whole};
        const View& result = block.views[1];
        Scratch scratch(block.scratch);
        const std::span offsets = patch_offsets(patches, result, scratch);
        const auto transform = side == Side::Inputs ? transforms().from_inputs : transforms().from_outputs;
        const bool is_safe = is_moderate(block.views[0]);
        for_each_tile(block.ranges[channel_axis].size(), [&](Range channels) {
            float* const tile = result.data<float>() + channels.begin / tile_side * result.strides[Tile];
            patches.for_each(block.views[0], side, 0, patches.count(), [&](std::int64_t i, const PixelGrid& grid) {
                transform(from_channel(grid, channels.begin), {tile + offsets[i], step}, channels.size());
                if (!is_safe) tile[offsets[i]] = NAN;
            });
        });
    });
    return spectra;
}

/// The first taps of a box of weights, as (input, output).
Plane by_channels(const View& weight) {
    return {weight.bytes, weight.dtype, weight.strides[Inputs], weight.strides[Outputs]};
}

/// Starts to fetch one of 36 shares of some channels of a weight, so that they come while the products run.
/// GCC would drop a call that only prefetches.
[[gnu::always_inline]] inline void fetch_share(const View& weight, Range inputs, Range outputs,
                                               std::int64_t share) {
    Plane runs = by_channels(weight).from(inputs.begin, outputs.begin);
    std::int64_t count = inputs.size();
    std::int64_t length = outputs.size();
    if (runs.row_step < runs.column_step) {
        runs = runs.turned();
        std::swap(count, length);
    }
    if (runs.column_step != 9) return;
    for (std::int64_t run = share * count / winograd_points; run < (share + 1) * count / winograd_points; ++run) {
        const std::byte* const end = runs.from(run, length).data;
        for (const std::byte* line = runs.from(run, 0).data; line < end; line += 64) __builtin_prefetch(line, 0, 2);
    }
}

/// A tile of the weights in scratch: the taps as (input, row, column, output), and the spectra as (point, input,
/// output).
struct WeightTile {
    static constexpr std::int64_t input_step = 9 * tile_side;

    explicit WeightTile(Scratch& scratch)
        : taps(scratch.take<float>(tile_side * input_step)), spectra(scratch.take<float>(winograd_points * step)) {}

    /// Calls `visit(shape, in the weight, in the tile)` for these channels of a box of weights.
    void pair_with(const View& weight, Range inputs, Range outputs, const auto& visit) const {
        const std::int64_t* own = weight.strides;
        const std::int64_t weight_steps[] = {own[Inputs], own[TapRow], own[TapColumn], own[Outputs]};
        const std::int64_t tile_steps[] = {input_step, 3 * tile_side, tile_side, 1};
        visit(Shape{inputs.size(), 3, 3, outputs.size()},
              Strided{by_channels(weight).from(inputs.begin, outputs.begin).data, weight.dtype, weight_steps},
              Strided{reinterpret_cast<std::byte*>(taps.data()), DType::Float32, tile_steps});
    }
    PixelGrid grid(std::int64_t input, bool flipped) const {
        const std::int64_t tap_step = flipped ? -tile_side : tile_side;
        return {taps.data(), input * input_step + (flipped ? 8 * tile_side : 0), 3 * tap_step, tap_step, {0, 3},
                {0, 3}};
    }
    Spectrum spectrum(std::int64_t input) const { return {spectra.data() + input * tile_side, step}; }

    std::int64_t step = point_step(tile_side * tile_side);
    std::span<float> taps;
    std::span<float> spectra;
};

/// One block of a convolution. Its operands are the inputs, the outputs, the weights, the inputs' spectra and the
/// bias.
class DeepConvolution {
public:
    DeepConvolution(const Patches& patches, bool flipped)
        : patches_(patches),
          views_(patches.block.views),
          flipped_(flipped),
          scratch_(patches.block.scratch),
          weights_(scratch_),
          step_(point_step(patches.count() * tile_side)),
          totals_(scratch_.take<float>(winograd_points * step_).data()),
          offsets_(patch_offsets(patches, views_[3], scratch_).data()) {}

    static std::size_t scratch_bytes(const Shape& piece) {
        const std::int64_t patches = piece[Images] * piece[Row] * piece[Column];
        Scratch scratch;
        const WeightTile weights(scratch);
        scratch.take<float>(winograd_points * point_step(patches * tile_side));
        scratch.take<std::int64_t>(patches);
        return scratch.bytes();
    }

    void run(Range outputs) const {
        const float* bias = views_[4].bytes == nullptr ? nullptr : views_[4].data<float>() + outputs.begin;
        if (!sum_spectra(outputs)) return sum_windows(outputs, bias);
        patches_.for_each(
            views_[1], Side::Outputs, 0, patches_.count(), [&](std::int64_t i, const PixelGrid& grid) {
                transforms().to_outputs({totals_ + i * tile_side, step_}, from_channel(grid, outputs.begin),
                                        outputs.size(), bias, false);
            });
    }

private:
    static Plane plane_of(float* data) {
        return {reinterpret_cast<std::byte*>(data), DType::Float32, tile_side, 1};
    }

    void for_each_weight_tile(Range outputs, const auto& visit) const {
        for_each_tile(views_[0].shape[ChannelAxis], [&](Range inputs) {
            weights_.pair_with(views_[2], inputs, outputs, copy_box);
            visit(inputs);
        });
    }

    /// False if the weights or the inputs are not moderate.
    bool sum_spectra(Range outputs) const {
        const View& spectra = views_[3];
        const auto multiply = product_kernel(DType::Float32).run;
        const std::int64_t columns = round_up(outputs.size(), transforms().lanes);
        double magnitude = 0;
        for_each_weight_tile(outputs, [&](Range inputs) {
            magnitude += magnitude_sum(plane_of(weights_.taps.data()), 9 * inputs.size(), outputs.size());
            const float* const tile = spectra.data<float>() + inputs.begin / tile_side * spectra.strides[Tile];
            const Range next{inputs.end, std::min(inputs.end + tile_side, views_[0].shape[ChannelAxis])};
            for (std::int64_t point = 0; point < winograd_points; ++point) {
                // Six points at a time stay in the nearest caches.
                if (point % 6 == 0) {
                    transforms().sixths_from_taps[point / 6](weights_.grid(0, flipped_), inputs.size(),
                                                             WeightTile::input_step, weights_.spectrum(0), columns);
                }
                if (next.size() > 0) fetch_share(views_[2], next, outputs, point);
                multiply({.rows = patches_.count(),
                          .columns = columns,
                          .depth = inputs.size(),
                          .a = tile + point * spectra.strides[Point],
                          .a_rows = offsets_,
                          .b = weights_.spectra.data() + point % 6 * weights_.step,
                          .b_depth_step = columns,
                          .c = totals_ + point * step_,
                          .c_row_step = tile_side,
                          .accumulates = inputs.begin > 0});
            }
        });
        return magnitude < least_immoderate && !std::isnan(magnitude_sum(plane_of(totals_), patches_.count(), 1));
    }

    void sum_windows(Range outputs, const float* bias) const {
        const PixelGrid taps = weights_.grid(0, flipped_);
        for_each_weight_tile(outputs, [&](Range inputs) {
            patches_.convolve_windows({.columns = outputs.size(),
                                       .depth = inputs.size(),
                                       .a = views_[0].data<float>() + inputs.begin,
                                       .b = taps.data + taps.corner,
                                       .b_depth_step = WeightTile::input_step,
                                       .c = views_[1].data<float>() + outputs.begin,
                                       .bias = bias,
                                       .accumulates = inputs.begin > 0},
                                      taps.column_step);
        });
    }

    const Patches& patches_;
    const View* views_;
    bool flipped_;
    Scratch scratch_;
    WeightTile weights_;
    std::int64_t step_;
    float* totals_;  ///< The spectra of the outputs.
    const std::int64_t* offsets_;
};

/// One tile of a weight's gradient, from all patches. The operands are the inputs, the outputs, the weights, and
/// the spectra of the first two.
void correlate_tile(const Patches& patches, Range inputs, Range outputs, StrongZeros zeros) {
    const View* views = patches.block.views;
    Scratch scratch(patches.block.scratch);
    const WeightTile weights(scratch);
    const float* const a = views[3].data<float>() + inputs.begin / tile_side * views[3].strides[Tile];
    const float* const b = views[4].data<float>() + outputs.begin / tile_side * views[4].strides[Tile];
    const auto multiply = product_kernel(DType::Float32).run;
    for (std::int64_t point = 0; point < winograd_points; ++point) {
        fetch_share(views[2], inputs, outputs, point);
        for (std::int64_t first = 0; first < patches.count(); first += patches_per_sum) {
            multiply({.rows = inputs.size(),
                      .columns = round_up(outputs.size(), transforms().lanes),
                      .depth = std::min(patches_per_sum, patches.count() - first),
                      .a = a + point * views[3].strides[Point] + first * tile_side,
                      .a_row_step = 1,
                      .a_depth_step = tile_side,
                      .b = b + point * views[4].strides[Point] + first * tile_side,
                      .b_depth_step = tile_side,
                      .c = weights.spectra.data() + point * weights.step,
                      .c_row_step = tile_side,
                      .accumulates = first > 0});
        }
    }
    if (std::isnan(weights.spectra[0])) {
        std::ranges::fill(weights.taps, 0);
        patches.correlate_windows({.rows = inputs.size(),
                                   .columns = outputs.size(),
                                   .a = views[0].data<float>() + inputs.begin,
                                   .b = views[1].data<float>() + outputs.begin,
                                   .c = weights.taps.data(),
                                   .c_row_step = WeightTile::input_step},
                                  tile_side, zeros);
    } else {
        for (std::int64_t i = 0; i < inputs.size(); ++i)
            transforms().to_taps(weights.spectrum(i), weights.grid(i, false), outputs.size(), nullptr, false);
    }
    weights.pair_with(views[2], inputs, outputs,
                      [](const Shape& shape, Strided weight, Strided tile) { copy_box(shape, tile, weight); });
}

Box weight_box() {
    const Reach all = Reach::all();
    return {all, Reach::along(OutChannel), Reach::along(InChannel), all, all, all};
}

}  // namespace

bool is_deep(const ConvProblem& problem) {
    const std::int64_t inputs = problem.in_channels();
    const std::int64_t outputs = problem.out_channels();
    const std::int64_t patches = Patching(problem).count();
    // An isolated tile has no room for a tile of weights. The spectra of many patches would take much memory.
    return !current_device().options().isolated && std::min(inputs, outputs) >= tile_side && patches <= 512 &&
           patches * (inputs + outputs) <= 8 * inputs * outputs;
}

void convolve_deep(const ConvProblem& problem, const Tensor& weight, const Tensor& bias, bool flipped) {
    const Patching whole(problem);
    const Tensor x = float_inputs(problem);
    const Tensor spectra = spectra_of(problem.op, x, whole, Side::Inputs);
    Work work{
        .name = problem.op,
        .space = whole.space(patches_per_tile),
        .operands = {reads(x, whole.box(Side::Inputs, InChannel)),
                     writes(problem.y, whole.box(Side::Outputs, OutChannel)), reads(weight, weight_box()),
                     reads(spectra, spectra_box(InChannel)), reads(bias, {Reach::all(), Reach::along(OutChannel)})},
        .cost = winograd_points * multiply_add_cost,
        .scratch = DeepConvolution::scratch_bytes};
    work.space.push_back({.length = problem.out_channels(), .unit = tile_side});
    work.space.push_back(Axis::whole(problem.in_channels()));
    launch(work, [=](const Block& block) {
        const Patches patches{block, whole};
        const DeepConvolution convolution(patches, flipped);
        for_each_tile(block.ranges[OutChannel].size(), [&](Range outputs) { convolution.run(outputs); });
    });
}

void correlate_deep(const ConvProblem& problem, const Tensor& weight) {
    const Patching whole(problem);
    const Tensor x = float_inputs(problem);
    const Tensor of_inputs = spectra_of(problem.op, x, whole, Side::Inputs);
    const Tensor of_outputs = spectra_of(problem.op, problem.y, whole, Side::Outputs);
    const Work work{
        .name = problem.op,
        .space = {Axis::whole(whole.images),
                  Axis::whole(whole.rows),
                  Axis::whole(whole.columns),
                  {.length = problem.out_channels(), .unit = tile_side},
                  {.length = problem.in_channels(), .unit = tile_side}},
        .operands = {reads(x, whole.box(Side::Inputs, InChannel)),
                     reads(problem.y, whole.box(Side::Outputs, OutChannel)), writes(weight, weight_box()),
                     reads(of_inputs, spectra_box(InChannel)), reads(of_outputs, spectra_box(OutChannel))},
        .cost = winograd_points * multiply_add_cost,
        .scratch = [](const Shape& /*piece*/) {
            Scratch scratch;
            const WeightTile weights(scratch);
            return scratch.bytes();
        }};
    launch(work, [=, zeros = problem.zeros](const Block& block) {
        for_each_tile(block.ranges[OutChannel].size(), [&](Range outputs) {
            for_each_tile(block.ranges[InChannel].size(),
                          [&](Range inputs) { correlate_tile({block, whole}, inputs, outputs, zeros); });
        });
    });
}

}  // namespace tilegrad::detail::winograd
