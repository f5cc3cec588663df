#include "tilegrad/ops/resize/axis_rule.hpp"

#include <algorithm>
#include <numbers>

namespace tilegrad::detail {
namespace {

/// Keys' cubic convolution. In factors, it is exactly zero at distances 1 and 2.
double cubic(double distance, double a) {
    if (distance <= 1) return (distance - 1) * (((a + 2) * distance - 1) * distance - 1);
    return a * (distance - 1) * (distance - 2) * (distance - 2);
}

double sinc(double x) {
    if (x == std::floor(x)) return x == 0 ? 1 : 0;
    return std::sin(std::numbers::pi * x) / (std::numbers::pi * x);
}

}  // namespace

void add_same_position(const AxisRule& /*rule*/, std::int64_t position, Taps& taps) {
    taps.push_back({position, 1});
}

void AxisRule::leave_as_it_is() {
    add_taps = add_same_position;
    scale = {.given = scale.given};
}

void find_taps(const AxisRule& rule, std::int64_t position, Taps& taps) {
    taps.clear();
    rule.add_taps(rule, position, taps);
    std::size_t kept = 0;
    for (Tap tap : taps) {
        tap.index = std::clamp<std::int64_t>(tap.index, 0, rule.in - 1);
        if (kept > 0 && taps[kept - 1].index == tap.index) {
            taps[kept - 1].weight += tap.weight;
        } else {
            taps[kept++] = tap;
        }
    }
    taps.resize(kept);
    // A weight of zero would turn an infinite neighbour into NaN.
    std::erase_if(taps, [](const Tap& tap) { return tap.weight == 0; });
}

int filter_radius(Interpolation mode) {
    if (mode == Interpolation::Lanczos) return 3;
    return mode == Interpolation::Cubic ? 2 : 1;
}

double filter_weight(const AxisRule& rule, double distance) {
    distance = std::abs(distance);
    if (distance >= filter_radius(rule.mode)) return 0;
    if (rule.mode == Interpolation::Lanczos) return sinc(distance) * sinc(distance / 3);
    return rule.mode == Interpolation::Cubic ? cubic(distance, rule.cubic_a) : 1 - distance;
}

void add_filter(const AxisRule& rule, double coordinate, double stretch, Taps& taps) {
    const double radius = filter_radius(rule.mode) * stretch;
    // Beyond this every tap is the edge.
    coordinate = std::min(coordinate, static_cast<double>(rule.in + floor_index(radius) + 1));
    const std::int64_t last = floor_index(coordinate + radius);
    for (std::int64_t index = floor_index(coordinate - radius) + 1; index <= last; ++index) {
        taps.push_back({index, filter_weight(rule, (static_cast<double>(index) - coordinate) / stretch)});
    }
}

void normalize(Taps& taps) {
    double total = 0;
    for (const Tap& tap : taps) total += tap.weight;
    if (total == 0) return;
    for (Tap& tap : taps) tap.weight /= total;
}

}  // namespace tilegrad::detail
