// Bilinear sampling of float32 planes, as for warping a photo. With so few channels, most of the time would go into
// finding and loading single taps. Here the taps of a point are one 2x2 patch, whose rows are loaded as pairs.
#pragma once

#include "tilegrad/backends/cpu/sample/grid_taps.hpp"
#include "tilegrad/framework/device/block.hpp"

namespace tilegrad::detail::simd {
inline namespace TILEGRAD_SIMD_LEVEL {

/// One axis of the patches of a vector of points. A patch is moved into the image, and its weights move along.
struct PatchAxis {
    using V = Vec<float>;

    PatchAxis(V coordinate, double length, const primitive::Sample::Grid& grid) {
        using Half = Vec<float, lanes<double>>;
        const auto narrow = [](Vec<double> x) { return __builtin_convertvector(x, Half); };
        // By half: the first pixel, the distance of the point from it, and the slope.
        Half parts[3][2];
#pragma GCC unroll 2
        for (int half = 0; half < 2; ++half) {
            const Place place(vector_of<double>([&](int i) { return coordinate[half * lanes<double> + i]; }),
                              length, grid);
            parts[0][half] = narrow(place.below);
            parts[1][half] =
                narrow(place.is_lost ? splat(std::numeric_limits<double>::quiet_NaN()) : place.x - place.below);
            parts[2][half] = narrow(place.slope);
        }
        const auto whole = [&](int part) {
            return [&]<int... I>(std::integer_sequence<int, I...>) {
                return __builtin_shufflevector(parts[part][0], parts[part][1], I...);
            }(std::make_integer_sequence<int, lanes<float>>());
        };
        const V below = whole(0);
        const V fraction = whole(1);
        const V slope = whole(2);
        const auto last = static_cast<float>(length - 2);
        const V inside = below > 0 ? (below < last ? below : last) : 0;
        const V moved = inside - below;
        first = __builtin_convertvector(inside, Mask<V>);
        is_lost = is_nan(fraction);
        weights[0] = moved == 0 ? 1 - fraction : (moved == 1 ? fraction : 0);
        weights[1] = moved == 0 ? fraction : (moved == -1 ? 1 - fraction : 0);
        slopes[0] = moved == 0 ? -slope : (moved == 1 ? slope : 0);
        slopes[1] = moved == 0 ? slope : (moved == -1 ? -slope : 0);
    }

    Mask<V> first;
    Mask<V> is_lost;
    V weights[2];
    V slopes[2];
};

/// The even and the odd ones of the floats of two vectors.
inline std::array<Vec<float>, 2> unzip(Vec<float> low, Vec<float> high) {
    return {shuffle<[](int i) { return 2 * i; }>(low, high), shuffle<[](int i) { return 2 * i + 1; }>(low, high)};
}

/// The pixels at `offsets`, and those to their right.
inline std::array<Vec<float>, 2> load_pairs(const float* plane, const std::int32_t* offsets) {
    const auto pairs = [&](int first) {
        return reinterpret<Vec<float>>(vector_of<double>([&](int i) {
            double pair;
            __builtin_memcpy(&pair, plane + offsets[first + i], sizeof pair);
            return pair;
        }));
    };
    return unzip(pairs(0), pairs(lanes<double>));
}

/// Whether `Patches` can run a block of `SampleKernels`. Float32 holds the positions on one axis exactly.
inline bool has_patches(const View* views, const primitive::Sample::Grid& grid) {
    const auto fits = [](double length) { return length >= 2 && length <= 1 << 15; };
    return grid.axes == 2 && grid.taps == 2 && fits(grid.lengths[0]) && fits(grid.lengths[1]) &&
           views[2].strides[1] == 1 && views[3].strides[1] == 1;
}

/// The patches of a run of points. They are found first, so that the loads of many points can be under way at once.
template <primitive::Sample::Pass Pass>
struct Patches {
    using V = Vec<float>;
    using enum primitive::Sample::Pass;
    static constexpr int most = 64;

    std::int32_t offsets[most];
    float weights[8][most];  ///< By tap. For the gradient of the points: their slopes across, and then down.

    void find(const float* points, const std::int64_t* steps, std::int64_t count,
              const primitive::Sample::Grid& grid) {
        for (std::int64_t p = 0; p < count; p += lanes<float>, points += lanes<float> * steps[1]) {
            const auto [across, down] = steps[1] == 2 && steps[2] == 1 && p + lanes<float> <= count
                                            ? unzip(load(points), load(points + lanes<float>))
                                            : std::array{load_spaced(points, steps[1], count - p),
                                                         load_spaced(points + steps[2], steps[1], count - p)};
            const PatchAxis x(across, grid.lengths[0], grid);
            const PatchAxis y(down, grid.lengths[1], grid);
            const Mask<V> is_lost = x.is_lost | y.is_lost;
            const V lost = splat(Pass == Forward ? std::numeric_limits<float>::quiet_NaN() : 0);
            store(offsets + p, y.first * static_cast<std::int32_t>(grid.lengths[0]) + x.first);
#pragma GCC unroll 4
            for (int tap = 0; tap < 4; ++tap) {
                const V* along = Pass == PointGradient ? x.slopes : x.weights;
                store(weights[tap] + p, is_lost ? lost : y.weights[tap / 2] * along[tap % 2]);
                if (Pass == PointGradient)
                    store(weights[4 + tap] + p, is_lost ? lost : y.slopes[tap / 2] * x.weights[tap % 2]);
            }
        }
    }

    /// The sum over the taps of the points from `p` on.
    V blend(int first_row, std::int64_t p, const std::array<V, 4>& values) const {
        const auto term = [&](int tap) { return times(load(weights[first_row + tap] + p), values[tap]); };
        return (term(0) + term(1)) + (term(2) + term(3));
    }

    std::array<V, 4> pixels(const float* plane, std::int64_t width, std::int64_t p) const {
        const auto [a, b] = load_pairs(plane, offsets + p);
        const auto [c, d] = load_pairs(plane + width, offsets + p);
        return {a, b, c, d};
    }

    void spread(float* plane, std::int64_t width, const float* dy, std::int64_t count) const {
        for (int tap = 0; tap < 4; ++tap) {
            float* corner = plane + tap / 2 * width + tap % 2;
            float terms[most];
            for (std::int64_t p = 0; p < count; p += lanes<float>)
                store(terms + p, times(load(weights[tap] + p), load_some(dy + p, count - p)));
#pragma GCC unroll 8
            for (std::int64_t p = 0; p < count; ++p) corner[offsets[p]] += terms[p];
        }
    }

    /// Runs the `count` points from `first` on, in image `n`.
    void run(const Block& block, const primitive::Sample::Grid& grid, std::int64_t n, std::int64_t first,
             std::int64_t count) {
        const View* views = block.views;
        find(&views[0].at<float>(n, first, 0), views[0].strides, count, grid);
        const auto width = static_cast<std::int64_t>(grid.lengths[0]);
        std::array<V, 4> dots[most / lanes<float>]{};
        for (std::int64_t c = block.ranges[2].begin; c < block.ranges[2].end; ++c) {
            float* plane = &views[2].at<float>(n, 0, c);
            float* picks = &views[3].at<float>(n, first, c);
            if (Pass == TableGradient) spread(plane, width, picks, count);
            for (std::int64_t p = 0; Pass != TableGradient && p < count; p += lanes<float>) {
                const std::array<V, 4> values = pixels(plane, width, p);
                if (Pass == Forward) store_some(picks + p, blend(0, p, values), count - p);
#pragma GCC unroll 4
                for (int tap = 0; tap < (Pass == PointGradient ? 4 : 0); ++tap)
                    dots[p / lanes<float>][tap] += times(load_some(picks + p, count - p), values[tap]);
            }
        }
        for (int axis = 0; Pass == PointGradient && axis < 2; ++axis) {
            float slopes[most];
            for (std::int64_t p = 0; p < count; p += lanes<float>)
                store(slopes + p, blend(4 * axis, p, dots[p / lanes<float>]));
            float* gradient = &views[4].at<float>(n, first, axis);
            const std::int64_t step = views[4].strides[1];
            for (std::int64_t p = 0; p < count; ++p) gradient[p * step] = slopes[p];
        }
    }
};

}  // namespace TILEGRAD_SIMD_LEVEL
}  // namespace tilegrad::detail::simd
