// Windows of any size. A block holds some targets and one stage of the plane's sources; each target carries on from
// where the stage before left it.
#include <algorithm>
#include <cmath>
#include <limits>

#include "tilegrad/backends/cpu/pool/kernels.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

using Coordinates = std::array<std::int64_t, 3>;

/// Every stage exchanges its sources once per piece of targets, so those pieces must not be short.
constexpr std::int64_t staged_targets = 1024;

/// The box of a `by_positions` view of targets, in the space of `staged_work`.
Box target_box() { return {Reach::along(0), Reach::along(2), Reach::along(1)}; }

/// Calls `visit(plane, position, channel)` for each element of the box of a `by_positions` view.
template <class Visit>
void for_each_element(const View& view, const Visit& visit) {
    for (auto plane = view.origin[0]; plane < view.origin[0] + view.shape[0]; ++plane) {
        for (auto position = view.origin[1]; position < view.origin[1] + view.shape[1]; ++position) {
            for (auto channel = view.origin[2]; channel < view.origin[2] + view.shape[2]; ++channel) {
                visit(plane, position, channel);
            }
        }
    }
}

std::int64_t source_length(const PoolAxis& axis, Direction direction) {
    return direction == Direction::Forward ? axis.input : axis.output;
}

Coordinates coordinates_of(const PoolGeometry& pooling, std::int64_t position, std::int64_t WindowAxis::* length) {
    const std::int64_t row = position / pooling.axes[2].*length;
    return {row / pooling.axes[1].*length, row % pooling.axes[1].*length, position % pooling.axes[2].*length};
}

/// Calls `visit(first, end, step)` for each row of the sources of `target` that lie in `stage`, in order.
template <class Visit>
void for_each_source_row(const PoolGeometry& pooling, Direction direction, std::int64_t target, Range stage,
                         const Visit& visit) {
    const Coordinates at =
        coordinates_of(pooling, target, direction == Direction::Forward ? &WindowAxis::output : &WindowAxis::input);
    const auto& [depth, height, width] = pooling.axes;
    const Sources slices = depth.sources(direction, at[0]);
    const Sources rows = height.sources(direction, at[1]);
    const Sources columns = width.sources(direction, at[2]);
    const std::int64_t step = width.source_step(direction);
    for (std::int64_t i = 0; i < slices.count && columns.count > 0; ++i) {
        const std::int64_t slice = slices.first + i * depth.source_step(direction);
        for (std::int64_t j = 0; j < rows.count; ++j) {
            const std::int64_t row =
                slice * source_length(height, direction) + rows.first + j * height.source_step(direction);
            std::int64_t first = row * source_length(width, direction) + columns.first;
            const std::int64_t end = std::min(first + columns.count * step, stage.end);
            if (first >= stage.end) return;
            if (first < stage.begin) first += round_up(stage.begin - first, step);
            if (first < end) visit(first, end, step);
        }
    }
}

/// Calls `visit(plane, target)` for the targets of a block of `staged_work`.
template <class Visit>
void for_each_target(const Block& block, const Visit& visit) {
    for (auto plane = block.ranges[0].begin; plane < block.ranges[0].end; ++plane) {
        for (auto target = block.ranges[2].begin; target < block.ranges[2].end; ++target) visit(plane, target);
    }
}

template <class T>
void sum_stage(const PoolGeometry& pooling, Direction direction, const Block& block) {
    const auto [first_channel, end_channel] = block.ranges[1];
    const std::int64_t channels = end_channel - first_channel;
    const View& source = block.views[0];
    for_each_target(block, [&, channel = first_channel](std::int64_t plane, std::int64_t target) {
        double* const sums = &block.views[1].at<double>(plane, target, channel);
        if (block.first) std::fill_n(sums, channels, 0);
        for_each_source_row(pooling, direction, target, block.ranges[3], [&](auto first, auto end, auto step) {
            const T* const values = &source.at<T>(plane, first, channel);
            for (std::int64_t i = 0; i < channels; ++i) {
                double sum = sums[i];
                for (std::int64_t k = 0; k < end - first; k += step) sum += values[k * source.strides[1] + i];
                sums[i] = sum;
            }
        });
    });
}

template <class T>
void max_stage(const PoolGeometry& pooling, const Block& block) {
    const std::int64_t channel = block.ranges[1].begin;
    const std::int64_t channels = block.ranges[1].size();
    const View& source = block.views[0];
    const std::int64_t stride = source.strides[1];
    for_each_target(block, [&](std::int64_t plane, std::int64_t target) {
        T* const maxima = &block.views[1].at<T>(plane, target, channel);
        auto* const winners = &block.views[2].at<std::int64_t>(plane, target, channel);
        if (block.first) {
            std::fill_n(maxima, channels, -std::numeric_limits<T>::infinity());
            std::fill_n(winners, channels, -1);
        }
        for_each_source_row(pooling, Direction::Forward, target, block.ranges[3],
                            [&](auto first, auto end, auto step) {
                                const T* const values = &source.at<T>(plane, first, channel);
                                for (std::int64_t i = 0; i < channels; ++i) {
                                    T best = maxima[i];
                                    if (winners[i] < 0) winners[i] = first;
                                    for (std::int64_t k = 0; k < end - first; k += step) {
                                        const T value = values[k * stride + i];
                                        if (value <= best) [[likely]]
                                            continue;
                                        if (std::isnan(best) && !std::isnan(value)) continue;
                                        best = value;
                                        winners[i] = first + k;
                                    }
                                    maxima[i] = best;
                                }
                            });
    });
}

/// The space is plane, channel, target and source. Only an isolated device cuts the sources, into stages.
Work staged_work(const PoolGeometry& pooling, Direction direction, const Tensor& source, const Tensor& target) {
    return {.name = pooling.op,
            .space = {{target.size(0)},
                      {target.size(2), 64},
                      {.length = target.size(1), .unit = staged_targets},
                      {.length = source.size(1), .grain = source.size(1), .summed = true}},
            .operands = {reads(source, {Reach::along(0), Reach::along(3), Reach::along(1)}),
                         writes(target, target_box())},
            .cost = (40 + 3 * pooling.most_sources(direction)) / static_cast<double>(source.size(1))};
}

/// Each element of `pooled`, which is float64, over the divisor of its window.
Tensor divided_by_weights(const PoolGeometry& pooling, const Tensor& pooled) {
    Tensor result = new_tensor(pooling.op, pooled.shape(), DType::Float64, pooling.layout);
    const Tensor from = by_positions(pooled, pooling.layout);
    const Tensor to = by_positions(result, pooling.layout);
    const Shape& shape = to.shape();
    launch({.name = pooling.op,
            .space = {{shape[0]}, {shape[1]}, {shape[2]}},
            .operands = {reads(from), writes(to)},
            .cost = 40},
           [=](const Block& block) {
               for_each_element(block.views[0], [&](std::int64_t plane, std::int64_t window, std::int64_t channel) {
                   const Coordinates at = coordinates_of(pooling, window, &WindowAxis::output);
                   double divisor = 1;
                   for (int axis = 0; axis < 3; ++axis)
                       divisor *= static_cast<double>(pooling.axes[axis].weight(at[axis]));
                   if (pooling.divisor_override != 0) divisor = static_cast<double>(pooling.divisor_override);
                   block.views[1].at<double>(plane, window, channel) =
                       block.views[0].at<double>(plane, window, channel) / divisor;
               });
           });
    return result;
}

/// The float64 sum of the sources of each target.
Tensor staged_sums(const PoolGeometry& pooling, Direction direction, const Tensor& source) {
    Tensor sums = new_tensor(pooling.op, pooling.target_shape(direction), DType::Float64, pooling.layout);
    const Tensor from = by_positions(source, pooling.layout);
    const Tensor to = by_positions(sums, pooling.layout);
    launch(staged_work(pooling, direction, from, to), [=](const Block& block) {
        visit_pooling_dtype(block.views[0].dtype, [&]<class T> { sum_stage<T>(pooling, direction, block); });
    });
    return sums;
}

}  // namespace

void staged_means(const PoolGeometry& pooling, Direction direction, const Tensor& source, const Tensor& target) {
    const Tensor means =
        direction == Direction::Forward
            ? divided_by_weights(pooling, staged_sums(pooling, direction, source))
            : staged_sums(pooling, direction, divided_by_weights(pooling, converted(source, DType::Float64)));
    copy(pooling.op, means, target);
}

void staged_maxima(const PoolGeometry& pooling, const Tensor& x, const Tensor& y, const Tensor& positions) {
    const Tensor from = by_positions(x, pooling.layout);
    const Tensor values = by_positions(y, pooling.layout);
    const Tensor winners = by_positions(positions, pooling.layout);
    Work work = staged_work(pooling, Direction::Forward, from, values);
    work.operands.push_back(writes(winners, target_box()));
    launch(work, [=](const Block& block) {
        visit_pooling_dtype(block.views[0].dtype, [&]<class T> { max_stage<T>(pooling, block); });
    });
}

}  // namespace tilegrad::detail
