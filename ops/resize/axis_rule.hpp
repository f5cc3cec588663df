// How one axis is resized. This is all that the conventions differ in.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "tilegrad/framework/primitives/taps.hpp"
#include "tilegrad/ops/resize/resize.hpp"

namespace tilegrad::detail {

using Taps = std::vector<Tap>;

/// Output steps per input step. As a fraction, a ratio of lengths keeps its ties exact.
struct AxisScale {
    double numerator = 1;
    double denominator = 1;
    bool given = false;  ///< The caller named a scale, not a length.

    static AxisScale of(double scale) { return {.numerator = scale, .given = true}; }
    static AxisScale between(std::int64_t in, std::int64_t out) {
        return {static_cast<double>(out), static_cast<double>(in)};
    }
    double value() const { return numerator / denominator; }
    bool operator==(const AxisScale&) const = default;
};

/// Everything that the taps of an axis depend on. The options are in ONNX's terms for every convention.
struct AxisRule {
    /// The convention: appends the taps of one output, by rising index. Indices beyond an edge mean that edge.
    void (*add_taps)(const AxisRule& rule, std::int64_t position, Taps& taps) = nullptr;
    std::int64_t in = 0;
    std::int64_t out = 0;
    AxisScale scale;
    Interpolation mode = Interpolation::Nearest;
    Coordinates coordinates = Coordinates::HalfPixel;
    Rounding rounding = Rounding::PreferFloor;
    bool antialias = false;
    bool exclude_outside = false;
    bool single_precision = false;  ///< Coordinates are computed in float32.
    bool fixed_point = false;       ///< Weights are rounded to 16-bit integers over a common power of two.
    double cubic_a = -0.75;
    double roi_begin = 0;
    double roi_end = 1;

    /// Makes it a copy, whatever scale was asked for.
    void leave_as_it_is();

    bool operator==(const AxisRule&) const = default;
};

/// The conventions, for `AxisRule::add_taps`.
void add_onnx_taps(const AxisRule& rule, std::int64_t position, Taps& taps);
void add_pytorch_taps(const AxisRule& rule, std::int64_t position, Taps& taps);
/// For an axis that is left as it is.
void add_same_position(const AxisRule& rule, std::int64_t position, Taps& taps);

/// Whether ONNX leaves the axis as it is, whatever the coordinate mode says.
inline bool onnx_skips(const AxisRule& rule) {
    return rule.in == rule.out && rule.scale.value() == 1 && rule.roi_begin == 0 && rule.roi_end == 1;
}

/// Replaces `taps` by those of one output: inside the input, each index once, and no weight of zero.
void find_taps(const AxisRule& rule, std::int64_t position, Taps& taps);

/// The distance from which on the filter of `mode` (Linear, Cubic or Lanczos) is zero.
int filter_radius(Interpolation mode);
/// The rule's filter at `distance` from its centre.
double filter_weight(const AxisRule& rule, double distance);
/// Appends the rule's filter, centred on `coordinate` and `stretch` times as wide.
void add_filter(const AxisRule& rule, double coordinate, double stretch, Taps& taps);
/// Scales the weights so that they sum to 1, unless they sum to 0.
void normalize(Taps& taps);

/// floor(coordinate), for any coordinate: those far beyond every axis stay far beyond it.
inline std::int64_t floor_index(double coordinate) {
    if (!(std::abs(coordinate) < 0x1p50)) coordinate = std::copysign(0x1p50, coordinate);
    const auto truncated = static_cast<std::int64_t>(coordinate);
    return static_cast<double>(truncated) > coordinate ? truncated - 1 : truncated;
}

}  // namespace tilegrad::detail
