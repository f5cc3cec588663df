#include "tilegrad/backends/cpu/pool/blocks.hpp"

#include <algorithm>

namespace tilegrad::detail {
namespace {

/// What is left of the smallest tile that pooling supports, after room for alignment.
constexpr std::int64_t block_budget = 63 * 1024;

/// The place value of `axis` in a tap number.
float tap_place(const PoolGeometry& pooling, int axis) {
    float place = 1;
    for (int inner = axis + 1; inner < 3; ++inner) place *= static_cast<float>(pooling.axes[inner].kernel);
    return place;
}

}  // namespace

BlockLengths::BlockLengths(const PoolGeometry& pooling, Direction direction, const std::int64_t* lengths)
    : channels(lengths[4]) {
    for (int i = 0; i < 3; ++i) {
        const PoolAxis& axis = pooling.axes[i];
        targets[i] = lengths[i + 1];
        sources[i] =
            std::min(axis.span(direction, targets[i]), direction == Direction::Forward ? axis.input : axis.output);
    }
}

bool fits_any_tile(const PoolGeometry& pooling, Direction direction, DType dtype, const ScratchSize& scratch) {
    const auto is_vast = [](const PoolAxis& axis) { return std::max(axis.extent(), axis.stride) > block_budget; };
    if (std::ranges::any_of(pooling.axes, is_vast)) return false;
    const std::int64_t one_target[] = {1, 1, 1, 1, 1};
    const BlockLengths lengths(pooling, direction, one_target);
    const std::int64_t sources = lengths.sources[0] * lengths.sources[1] * lengths.sources[2];
    // One more byte per source, for its tap number.
    return sources <= block_budget && sources * (size_of(dtype) + 1) + scratch(lengths) <= block_budget;
}

void launch_blocks(const PoolGeometry& pooling, Direction direction, Strategy strategy, const Tensor& source,
                   const Tensor& target, const Tensor& taps, const ScratchSize& scratch, const Kernel& kernel) {
    const bool forward = direction == Direction::Forward;
    const Tensor from = by_axes(source, pooling.layout);
    const Tensor to = by_axes(target, pooling.layout);
    const Tensor numbers = by_axes(taps, pooling.layout);
    const Shape& shape = to.shape();
    const std::int64_t channels = shape[4];
    // Rows are read as one run, so their channels are cut only where a tile's copy closes the gaps.
    const std::int64_t channel_grain =
        strategy.flat || strategy.separable || strategy.scatters ? channels : 8 * very_wide_channels;
    const Box halo = {Reach::along(0), pooling.axes[0].reach(direction, 1), pooling.axes[1].reach(direction, 2),
                      pooling.axes[2].reach(direction, 3), Reach::along(4)};
    const auto spatial = [&](int axis, std::int64_t grain) {
        return Axis{shape[axis + 1], grain, strategy.whole_windows ? pooling.axes[axis].stride : 1};
    };
    launch({.name = pooling.op,
            .space = {{shape[0]},
                      spatial(0, 1),
                      spatial(1, 1),
                      spatial(2, ceil_div(512, channels)),
                      {channels, channel_grain}},
            .operands = {reads(from, halo), writes(to), forward ? writes(numbers) : reads(numbers, halo)},
            .cost = 1 + pooling.most_sources(direction) / 2,
            .scratch = [&](const Shape& block) { return scratch({pooling, direction, block.data()}); }},
           kernel);
}

Walk window_walk(const PoolGeometry& pooling, Direction direction, int axis, const Block& block,
                 std::span<Run> runs) {
    const PoolAxis& windows = pooling.axes[axis];
    const View& source = block.views[0];
    const Range targets = block.ranges[axis + 1];
    const bool forward = direction == Direction::Forward;
    const float place = tap_place(pooling, axis);
    const Range interior = windows.interior(direction);
    const std::int64_t period = forward || windows.uneven ? 1 : windows.stride;
    for (std::int64_t i = 0; i < targets.size(); ++i) {
        const std::int64_t target = targets.begin + i;
        if (i >= period && target - period >= interior.begin && target < interior.end) {
            runs[i] = runs[i - period];
            if (runs[i].count > 0) runs[i].first += static_cast<std::int32_t>(forward ? windows.stride : 1);
            continue;
        }
        const auto [first, count, tap] = windows.sources(direction, target);
        runs[i] = {static_cast<std::int32_t>(count > 0 ? first - source.origin[axis + 1] : 0),
                   static_cast<std::int32_t>(count), count > 0 ? static_cast<float>(tap) * place : 0,
                   forward ? window_weight(pooling, axis, target) : 1};
    }
    link_runs(runs, period);
    const std::int64_t step = windows.source_step(direction);
    const std::int64_t tap_step = forward ? 1 : -windows.stride * step / windows.dilation;
    return {.runs = runs.data(),
            .targets = targets.size(),
            .source_stride = source.strides[axis + 1],
            .target_stride = block.views[1].strides[axis + 1],
            .step = step,
            .tag_step = static_cast<float>(tap_step) * place,
            .period = period};
}

float window_weight(const PoolGeometry& pooling, int axis, std::int64_t window) {
    return pooling.divisor_override != 0 ? 1 : static_cast<float>(pooling.axes[axis].weight(window));
}

double common_divisor(const PoolGeometry& pooling) {
    if (pooling.divisor_override != 0) return static_cast<double>(pooling.divisor_override);
    double divisor = 1;
    for (const PoolAxis& axis : pooling.axes)
        divisor *= axis.has_equal_weights() ? static_cast<double>(axis.kernel) : 0;
    return divisor;
}

}  // namespace tilegrad::detail
