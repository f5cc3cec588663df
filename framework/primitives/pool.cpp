#include "tilegrad/framework/primitives/pool.hpp"

#include <algorithm>
#include <numeric>

#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

/// The quotient of a number that is not negative. Nearly all strides and dilations are 1 or 2.
std::int64_t quotient(std::int64_t value, std::int64_t divisor) {
    return divisor <= 2 ? value >> (divisor - 1) : value / divisor;
}

Sources uneven_sources(std::int64_t target, std::int64_t sources, std::int64_t targets) {
    const std::int64_t first = target * sources / targets;
    return {first, ceil_div((target + 1) * sources, targets) - first};
}

/// The taps of the window at `start` that lie before `limit`.
std::int64_t taps_before(const PoolAxis& axis, std::int64_t start, std::int64_t limit) {
    if (start >= limit) return 0;
    return start + axis.extent() <= limit ? axis.kernel : quotient(limit - start - 1, axis.dilation) + 1;
}

Sources covering_windows(const PoolAxis& axis, std::int64_t input) {
    const std::int64_t padded = input + axis.pad_begin;
    const std::int64_t last = std::min(quotient(padded, axis.stride), axis.output - 1);
    if (axis.dilation == 1) {
        const std::int64_t first = padded < axis.kernel ? 0 : quotient(padded - axis.kernel, axis.stride) + 1;
        return {first, std::max<std::int64_t>(last - first + 1, 0), padded - first * axis.stride};
    }
    // Looks for a start that is both a window's and a tap's. Each turn goes to the next of one, then of the other.
    for (std::int64_t tap = std::min(axis.kernel - 1, padded / axis.dilation);;) {
        const std::int64_t first = ceil_div(padded - tap * axis.dilation, axis.stride);
        if (first > last) return {};
        const std::int64_t distance = padded - first * axis.stride;
        tap = distance / axis.dilation;
        if (distance % axis.dilation == 0)
            return {first, (last - first) / axis.source_step(Direction::Backward) + 1, tap};
    }
}

Tensor planes_view(const Tensor& x, Layout layout, Shape spatial) {
    const bool last = layout == Layout::ChannelsLast;
    spatial.insert(spatial.begin(), last ? x.size(0) : x.size(0) * x.size(1));
    spatial.push_back(last ? x.size(1) : 1);
    return strided_view(x, spatial, dense_strides(spatial));
}

}  // namespace

Sources PoolAxis::sources(Direction direction, std::int64_t target) const {
    if (direction == Direction::Backward) {
        return uneven ? uneven_sources(target, output, input) : covering_windows(*this, target);
    }
    if (uneven) return uneven_sources(target, input, output);
    const std::int64_t first = start(target);
    const std::int64_t skipped = taps_before(*this, first, 0);
    return {first + skipped * dilation, taps_before(*this, first, input) - skipped, skipped};
}

std::int64_t PoolAxis::source_step(Direction direction) const {
    return direction == Direction::Forward || dilation == 1 ? dilation : dilation / std::gcd(stride, dilation);
}

Range PoolAxis::interior(Direction direction) const {
    if (uneven) return {};
    if (direction == Direction::Backward) return {extent() - 1 - pad_begin, output * stride - pad_begin};
    return {ceil_div(pad_begin, stride), floor_div(input + pad_begin - extent(), stride) + 1};
}

std::int64_t PoolAxis::most_sources(Direction direction) const {
    if (direction == Direction::Forward) return std::min(kernel, input);
    return std::min(output, ceil_div(span(direction, 1), source_step(direction)));
}

std::int64_t PoolAxis::span(Direction direction, std::int64_t targets) const {
    const bool forward = direction == Direction::Forward;
    if (!uneven) return forward ? (targets - 1) * stride + extent() : ceil_div(targets - 1 + extent(), stride);
    return ceil_div(targets * (forward ? input : output), forward ? output : input) + 1;
}

Reach PoolAxis::reach(Direction direction, int axis) const {
    if (direction == Direction::Forward) {
        return uneven ? Reach::linear(axis, input, 0, input - 1, output)
                      : Reach::window(axis, stride, -pad_begin, extent());
    }
    return uneven ? Reach::linear(axis, output, 0, output - 1, input)
                  : Reach::covering(axis, stride, -pad_begin, extent());
}

std::int64_t PoolAxis::weight(std::int64_t window) const {
    if (counts_padding) return taps_before(*this, start(window), input + pad_end);
    return std::max<std::int64_t>(sources(Direction::Forward, window).count, 1);
}

bool PoolAxis::has_equal_weights() const {
    if (uneven) return false;
    return counts_padding ? weight(output - 1) == kernel : !is_clipped();
}

bool PoolAxis::has_empty_window() const {
    if (!is_clipped()) return false;
    const auto is_empty = [&](std::int64_t window) { return sources(Direction::Forward, window).count == 0; };
    if (is_empty(0) || is_empty(output - 1)) return true;
    // Between those, only a dilation can step over the data. Its remainders repeat, or miss, within `input`
    // windows.
    for (std::int64_t window = 1; dilation > input && window < output && window <= input; ++window) {
        if (is_empty(window)) return true;
    }
    return false;
}

Shape PoolGeometry::output_shape() const {
    Shape shape = {input_shape[0], input_shape[1]};
    for (const PoolAxis& axis : spatial_axes()) shape.push_back(axis.output);
    return shape;
}

double PoolGeometry::taps() const {
    double count = 1;
    for (const PoolAxis& axis : axes) count *= static_cast<double>(axis.kernel);
    return count;
}

double PoolGeometry::most_sources(Direction direction) const {
    double count = 1;
    for (const PoolAxis& axis : axes) count *= static_cast<double>(axis.most_sources(direction));
    return count;
}

bool PoolGeometry::is_global() const {
    return std::ranges::all_of(axes, [](const PoolAxis& axis) {
        return axis.output == 1 && axis.kernel == axis.input && !axis.is_clipped();
    });
}

Tensor by_axes(const Tensor& x, Layout layout) {
    if (!x.defined()) return x;
    Shape spatial(5 - x.shape().size(), 1);
    spatial.insert(spatial.end(), x.shape().begin() + 2, x.shape().end());
    return planes_view(x, layout, spatial);
}

Tensor by_positions(const Tensor& x, Layout layout) {
    if (!x.defined()) return x;
    const auto positions =
        std::accumulate(x.shape().begin() + 2, x.shape().end(), std::int64_t{1}, std::multiplies());
    return planes_view(x, layout, {positions});
}

}  // namespace tilegrad::detail
