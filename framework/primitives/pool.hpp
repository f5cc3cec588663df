// The geometry of pooling windows. Kernels see every tensor as (plane, depth, height, width, channel). In a
// channels-first tensor each channel is a separate plane, and missing spatial axes have length 1.
//
// A target is a position that a kernel writes, and its sources are the positions that it reads. A tap is one
// element of a window.
#pragma once

#include <array>
#include <span>

#include "tilegrad/framework/device/launch.hpp"
#include "tilegrad/framework/primitives/window.hpp"

namespace tilegrad::detail {

/// Forward, each output reads its window. Backward, each input reads the outputs whose windows hold it.
enum class Direction { Forward, Backward };

/// The positions that one target reads along one axis, `PoolAxis::source_step` apart.
struct Sources {
    std::int64_t first = 0;
    std::int64_t count = 0;
    std::int64_t tap = 0;  ///< The index within the window of the tap that links the first source to the target.
};

/// The windows along one axis.
struct PoolAxis : WindowAxis {
    bool uneven = false;  ///< Adaptive windows that follow no stride. `kernel` is then the longest.
    bool counts_padding = false;

    /// The position of a window's first tap, which may lie in the padding.
    std::int64_t start(std::int64_t window) const {
        return uneven ? window * input / output : window * stride - pad_begin;
    }
    /// What `target` reads, without padding.
    Sources sources(Direction direction, std::int64_t target) const;
    std::int64_t source_step(Direction direction) const;
    /// The targets whose sources are not cut short by an end of the axis.
    Range interior(Direction direction) const;
    /// The most sources that one target has.
    std::int64_t most_sources(Direction direction) const;
    /// The most positions that the sources of `targets` consecutive targets span, padding included.
    std::int64_t span(Direction direction, std::int64_t targets) const;
    /// `sources` for the planner, when `axis` of the space runs over the targets.
    Reach reach(Direction direction, int axis) const;

    /// This axis's factor in the divisor of a window's mean.
    std::int64_t weight(std::int64_t window) const;
    /// Whether `weight` is `kernel` for every window.
    bool has_equal_weights() const;
    /// Whether a window reaches beyond the data.
    bool is_clipped() const { return !uneven && (pad_begin > 0 || start(output - 1) + extent() > input); }
    /// Whether a window has all its taps in the padding.
    bool has_empty_window() const;
};

/// The windows of one call, and the order in memory that it works in.
struct PoolGeometry {
    std::string_view op;
    Shape input_shape;
    Layout layout = Layout::ChannelsFirst;
    std::array<PoolAxis, 3> axes;
    std::int64_t divisor_override = 0;  ///< 0: none.

    Shape output_shape() const;
    /// The shape of the result in `direction`.
    Shape target_shape(Direction direction) const {
        return direction == Direction::Forward ? output_shape() : input_shape;
    }
    /// The last axes of `axes`, which the input has.
    std::span<const PoolAxis> spatial_axes() const { return std::span(axes).last(input_shape.size() - 2); }
    /// The channels that lie side by side in memory.
    std::int64_t channels() const { return layout == Layout::ChannelsLast ? input_shape[1] : 1; }
    /// The positions in one plane of the input.
    std::int64_t plane_size() const { return axes[0].input * axes[1].input * axes[2].input; }
    /// The number of taps in a window, padding included. It is a double, since a padded kernel can be too large for
    /// an integer.
    double taps() const;
    /// The most sources that one target has.
    double most_sources(Direction direction) const;
    /// Whether one window holds each whole plane, and nothing else.
    bool is_global() const;
};

/// `x`, which is contiguous in `layout`, as (plane, depth, height, width, channel). An undefined tensor stays one.
Tensor by_axes(const Tensor& x, Layout layout);
/// As `by_axes`, with the spatial axes joined: (plane, position, channel).
Tensor by_positions(const Tensor& x, Layout layout);

namespace primitive {

/// One pass of a pooling. Values are float32 or float64, and all operands are contiguous in the geometry's layout.
struct Pool {
    /// Each enumerator lists its inputs, then a semicolon, then its outputs.
    enum class Pass {
        Mean,          ///< x; y.
        MeanGradient,  ///< dy; dx.
        Max,           ///< x; y. A window without data gives -inf.
        /// x; y, the int64 position of each maximum in its plane, or -1.
        MaxWithPositions,
        /// x; y, the uint8 number of each maximum's tap. A back end may support it only for some windows.
        MaxWithTaps,
        MaxGradient,   ///< dy, positions or taps; dx.
        TapPositions,  ///< taps; positions.
    };

    Pass pass;
    PoolGeometry geometry;
};

}  // namespace primitive

using PoolPass = primitive::Pool::Pass;

}  // namespace tilegrad::detail
