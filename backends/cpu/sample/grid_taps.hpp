// The taps of a grid's points, a vector of points at a time. ops/vision/grid_sample.cpp has the same rules as ops.
#pragma once

#include "tilegrad/backends/cpu/simd/elementary.hpp"
#include "tilegrad/framework/primitives/sample.hpp"

namespace tilegrad::detail::simd {
inline namespace TILEGRAD_SIMD_LEVEL {

/// The product, in which a `share` of 0 wins.
template <class V>
V times(V share, V value) {
    return share != 0 ? share * value : V{};
}

/// Lane i is `at(i)`.
template <class T>
Vec<T> vector_of(const auto& at) {
    return [&]<int... I>(std::integer_sequence<int, I...>) {
        return Vec<T>{static_cast<T>(at(I))...};
    }(std::make_integer_sequence<int, lanes<T>>());
}

/// The first `count` of the elements that lie `step` apart, and zeros.
template <class T>
Vec<T> load_spaced(const T* source, std::int64_t step, std::int64_t count) {
    if (step == 1) return load_some(source, count);
    return vector_of<T>([=](int i) { return i < count ? source[i * step] : 0; });
}

/// Where coordinates from -1 to 1 lie among the pixels of one axis.
struct Place {
    using V = Vec<double>;
    using Padding = primitive::Sample::Padding;

    Place(V coordinate, double length, const primitive::Sample::Grid& grid) {
        const double span = grid.align_corners ? length - 1 : length;
        x = within_period((coordinate + 1) * (span / 2) - (grid.align_corners ? 0 : 0.5), length, grid);
        slope = splat(span / 2);
        is_lost = is_nan(x);
        if (grid.taps < 4) x = padded(x, slope, length, grid);
        if (grid.taps < 4 || grid.padding != Padding::Reflection)
            x = x > -4 ? (x < length + 3 ? x : length + 3) : -4;
        x = is_lost ? V{} : x;
        // x is small by now, so a sum can do the rounding.
        nearest = (x + 0x1.8p52) - 0x1.8p52;
        below = nearest > x ? nearest - 1 : nearest;
    }

    /// With reflection, `x` moved into the image or its first mirror image.
    static V within_period(V x, double length, const primitive::Sample::Grid& grid) {
        if (grid.padding != Padding::Reflection) return x;
        const double period = 2 * (grid.align_corners ? length - 1 : length);
        return period == 0 ? x * 0 : x - period * floor((x + (grid.align_corners ? 0 : 0.5)) / period);
    }

    static V padded(V x, V& slope, double length, const primitive::Sample::Grid& grid) {
        if (grid.padding == Padding::Zeros) return x;
        if (grid.padding == Padding::Reflection) {
            const double high = grid.align_corners ? length - 1 : length - 0.5;
            slope = x > high ? -slope : slope;
            x = x > high ? 2 * high - x : x;
        }
        slope = ((x > 0) & (x < length - 1)) ? slope : 0;
        return x > 0 ? (x < length - 1 ? x : length - 1) : 0;
    }

    V x;
    V nearest;
    V below;
    V slope;          ///< Of x, in the coordinate.
    Mask<V> is_lost;  ///< Where the coordinate names no place, as NaN does.
};

/// The taps on one axis. One that lies outside has the position, weight and slope 0.
class AxisTaps {
public:
    using V = Vec<double>;

    void find(V coordinate, double length, const primitive::Sample::Grid& grid) {
        const Place place(coordinate, length, grid);
        is_lost = place.is_lost;
        const V first = grid.taps == 1 ? place.nearest : place.below - (grid.taps == 4 ? 1 : 0);
        weigh(place.x - place.below, grid.taps);
        for (int k = 0; k < grid.taps; ++k) {
            V unused = place.slope;
            V at = first + k;
            if (grid.taps == 4) at = Place::padded(Place::within_period(at, length, grid), unused, length, grid);
            const auto is_inside = (at >= 0) & (at < length);
            positions[k] = is_inside ? at : 0;
            weights[k] = is_inside ? weights[k] : 0;
            slopes[k] = is_inside ? slopes[k] * place.slope : 0;
        }
    }

    V positions[4];
    V weights[4];
    V slopes[4];  ///< Of the weights, in the coordinate.
    Mask<V> is_lost;

private:
    void weigh(V fraction, int taps) {
        constexpr double a = primitive::Sample::cubic_a;
        if (taps == 1) {
            weights[0] = splat(1.0);
            slopes[0] = V{};
            return;
        }
        // The taps after the point mirror those before it.
        for (int side = 0; side < 2; ++side) {
            const V t = side == 0 ? fraction : 1 - fraction;
            const double sign = side == 0 ? 1 : -1;
            const int near = taps / 2 - 1 + side;
            weights[near] = taps == 2 ? 1 - t : ((a + 2) * t - (a + 3)) * t * t + 1;
            slopes[near] = taps == 2 ? splat(-sign) : (3 * (a + 2) * t - 2 * (a + 3)) * t * sign;
            if (taps == 2) continue;
            weights[3 * side] = a * t * (1 - t) * (1 - t);
            slopes[3 * side] = a * (1 - t) * (1 - 3 * t) * sign;
        }
    }
};

}  // namespace TILEGRAD_SIMD_LEVEL
}  // namespace tilegrad::detail::simd
