#include "tilegrad/backends/cpu/sample/sample_kernels.hpp"

#include "tilegrad/backends/cpu/sample/bilinear.hpp"

namespace tilegrad::detail {
namespace {

using namespace simd;
using Pass = primitive::Sample::Pass;

/// The points whose taps are found together.
constexpr int run_length = 64;
constexpr int most_taps = 16;

/// The taps of some points. Both arrays have the same steps.
template <class T>
struct Taps {
    const std::int64_t* positions;
    const T* weights;
    std::int64_t count;
    std::int64_t tap_step;
    std::int64_t point_step;
};

/// Rows of channels: those of the table, or one for each point.
template <class T>
struct Rows {
    T* data;
    std::int64_t step;
    std::int64_t channel_step;
};

/// What one call of a loop works on.
template <class T>
struct Run {
    Taps<T> taps;
    Rows<T> table;
    Rows<T> picks;
    std::int64_t points;
    std::int64_t channels;
};

template <class T>
void blend_by_channels(const Run<T> run) {
    const Taps<T>& taps = run.taps;
    for (std::int64_t p = 0; p < run.points; ++p) {
        for (std::int64_t c = 0; c < run.channels; c += lanes<T>) {
            Vec<T> total{};
            for (std::int64_t t = 0, at = p * taps.point_step; t < taps.count; ++t, at += taps.tap_step) {
                const T* row = run.table.data + taps.positions[at] * run.table.step;
                total += times(splat(taps.weights[at]), load_some(row + c, run.channels - c));
            }
            store_some(run.picks.data + p * run.picks.step + c, total, run.channels - c);
        }
    }
}

template <class T>
void spread_by_channels(const Run<T> run) {
    const Taps<T>& taps = run.taps;
    for (std::int64_t p = 0; p < run.points; ++p) {
        const T* dy = run.picks.data + p * run.picks.step;
        for (std::int64_t t = 0, at = p * taps.point_step; t < taps.count; ++t, at += taps.tap_step) {
            const T weight = taps.weights[at];
            if (weight == 0) continue;
            T* row = run.table.data + taps.positions[at] * run.table.step;
            for (std::int64_t c = 0; c < run.channels; c += lanes<T>) {
                const std::int64_t left = run.channels - c;
                store_some(row + c, load_some(row + c, left) + weight * load_some(dy + c, left), left);
            }
        }
    }
}

template <class T>
void dot_by_channels(const Run<T> run, T (*dots)[run_length]) {
    for (std::int64_t p = 0; p < run.points; ++p) {
        const T* dy = run.picks.data + p * run.picks.step;
        for (std::int64_t t = 0; t < run.taps.count; ++t) {
            const T* row = run.table.data + run.taps.positions[t * run_length + p] * run.table.step;
            Vec<T> total{};
            for (std::int64_t c = 0; c < run.channels; c += lanes<T>)
                total += times(load_some(dy + c, run.channels - c), load_some(row + c, run.channels - c));
            dots[t][p] = sum_lanes(total);
        }
    }
}

// The next three take vectors along the points of a grid, whose taps fill whole vectors and count in elements.

template <class T>
void blend_by_points(const Run<T> run) {
    for (std::int64_t c = 0; c < run.channels; ++c) {
        const T* plane = run.table.data + c * run.table.channel_step;
        for (std::int64_t p = 0; p < run.points; p += lanes<T>) {
            Vec<T> total{};
            for (std::int64_t at = p; at < run.taps.count * run_length; at += run_length) {
                const auto pixel = [&](int i) { return plane[run.taps.positions[at + i]]; };
                total += times(load(run.taps.weights + at), vector_of<T>(pixel));
            }
            T* y = run.picks.data + c * run.picks.channel_step + p * run.picks.step;
            if (run.picks.step == 1) {
                store_some(y, total, run.points - p);
                continue;
            }
            for (int i = 0; i < lanes<T> && p + i < run.points; ++i) y[i * run.picks.step] = total[i];
        }
    }
}

template <class T>
void dot_by_points(const Run<T> run, T (*dots)[run_length]) {
    for (std::int64_t t = 0; t < run.taps.count; ++t) {
        for (std::int64_t p = 0; p < run.points; p += lanes<T>) {
            const std::int64_t* positions = run.taps.positions + t * run_length + p;
            Vec<T> total{};
            for (std::int64_t c = 0; c < run.channels; ++c) {
                const T* plane = run.table.data + c * run.table.channel_step;
                const T* dy = run.picks.data + c * run.picks.channel_step + p * run.picks.step;
                total += times(load_spaced(dy, run.picks.step, run.points - p),
                               vector_of<T>([&](int i) { return plane[positions[i]]; }));
            }
            store(dots[t] + p, total);
        }
    }
}

template <class T>
void spread_by_points(const Run<T> run) {
    for (std::int64_t c = 0; c < run.channels; ++c) {
        T* plane = run.table.data + c * run.table.channel_step;
        const T* dy = run.picks.data + c * run.picks.channel_step;
        // Neighbouring points share rows, but seldom through the same tap, so these adds need not wait for each
        // other.
        for (std::int64_t at = 0; at < run.taps.count * run_length; at += run_length) {
            T terms[run_length];
            for (std::int64_t p = 0; p < run.points; p += lanes<T>) {
                const Vec<T> upstream = load_spaced(dy + p * run.picks.step, run.picks.step, run.points - p);
                store(terms + p, times(load(run.taps.weights + at + p), upstream));
            }
#pragma GCC unroll 8
            for (std::int64_t p = 0; p < run.points; ++p) plane[run.taps.positions[at + p]] += terms[p];
        }
    }
}

/// The taps of a run of a grid's points.
template <class T>
struct GridTaps {
    std::int64_t positions[most_taps][run_length];
    T weights[2 * most_taps][run_length];  ///< For the gradient of the points: the slopes, by tap and then by axis.

    /// `row_step` is the distance between the table's rows, which the positions are multiplied by.
    [[gnu::flatten]] Taps<T> find(const T* points, const std::int64_t* steps, std::int64_t count, double row_step,
                                  const primitive::Sample& sample) {
        // Each axis becomes a row of its own, filled up to whole vectors.
        double coordinates[3][run_length];
        for (int axis = 0; axis < sample.grid.axes; ++axis) {
            for (std::int64_t p = 0; p < run_length; p += lanes<double>) {
                const auto within = [&](int i) { return points[(p + i) * steps[1] + axis * steps[2]]; };
                const auto at_end = [&](int i) { return p + i < count ? within(i) : 0; };
                store(coordinates[axis] + p,
                      p + lanes<double> <= count ? vector_of<double>(within) : vector_of<double>(at_end));
            }
        }
        const primitive::Sample::Grid grid = sample.grid;
        const Pass pass = sample.pass;
        using V = Vec<double>;
        const int depth = grid.axes == 3 ? grid.taps : 1;
        const V lost = splat(pass == Pass::Forward ? std::numeric_limits<double>::quiet_NaN() : 0);
        for (std::int64_t p = 0; p < (count + lanes<T> - 1) / lanes<T> * lanes<T>; p += lanes<double>) {
            AxisTaps x;
            AxisTaps y;
            AxisTaps z;
            x.find(load(coordinates[0] + p), grid.lengths[0], grid);
            y.find(load(coordinates[1] + p), grid.lengths[1], grid);
            if (grid.axes == 3) z.find(load(coordinates[2] + p), grid.lengths[2], grid);
            const Mask<V> is_lost = x.is_lost | y.is_lost | (grid.axes == 3 ? z.is_lost : Mask<V>{});
            const auto keep = [&](T* place, V weight) {
                store(place + p, __builtin_convertvector(weight, Vec<T, lanes<double>>));
            };
            for (int k = 0; k < depth; ++k) {
                const V layer = grid.axes == 3 ? z.positions[k] * grid.lengths[1] : V{};
                const V share = is_lost ? lost : (grid.axes == 3 ? z.weights[k] : splat(1.0));
                for (int j = 0; j < grid.taps; ++j) {
                    for (int i = 0; i < grid.taps; ++i) {
                        const int tap = (k * grid.taps + j) * grid.taps + i;
                        // The low bits of 2^52 + n are n, and few levels can convert to int64.
                        const V shifted =
                            ((layer + y.positions[j]) * grid.lengths[0] + x.positions[i]) * row_step + 0x1p52;
                        store(positions[tap] + p, reinterpret<Vec<std::int64_t>>(shifted) & ((1LL << 52) - 1));
                        if (pass != Pass::PointGradient) {
                            keep(weights[tap], share * y.weights[j] * x.weights[i]);
                            continue;
                        }
                        keep(weights[tap * grid.axes], share * y.weights[j] * x.slopes[i]);
                        keep(weights[tap * grid.axes + 1], share * y.slopes[j] * x.weights[i]);
                        if (grid.axes == 3)
                            keep(weights[tap * 3 + 2],
                                 (is_lost ? lost : z.slopes[k]) * y.weights[j] * x.weights[i]);
                    }
                }
            }
        }
        return {positions[0], weights[0], depth * grid.taps * grid.taps, run_length, 1};
    }
};

template <class T>
void write_point_gradient(const Run<T>& run, int axes, bool by_channels, T* gradient, const std::int64_t* steps) {
    T dots[most_taps][run_length];
    by_channels ? dot_by_channels(run, dots) : dot_by_points(run, dots);
    for (int axis = 0; axis < axes; ++axis) {
        for (std::int64_t p = 0; p < run.points; p += lanes<T>) {
            Vec<T> total{};
            for (std::int64_t t = 0; t < run.taps.count; ++t)
                total += times(load(run.taps.weights + (t * axes + axis) * run_length + p),
                               load_some(dots[t] + p, run.points - p));
            for (int i = 0; i < lanes<T> && p + i < run.points; ++i)
                gradient[(p + i) * steps[1] + axis * steps[2]] = total[i];
        }
    }
}

template <class T>
void sample_block(const Block& block, const primitive::Sample& sample, bool by_channels) {
    const View* views = block.views;
    const std::int64_t channel = block.ranges[2].begin;
    GridTaps<T> found;
    for (std::int64_t n = block.ranges[0].begin; n < block.ranges[0].end; ++n) {
        for (std::int64_t p = block.ranges[1].begin; p < block.ranges[1].end; p += run_length) {
            const std::int64_t count = block.ranges[1].end - p < run_length ? block.ranges[1].end - p : run_length;
            const std::int64_t* steps = views[0].strides;
            const Run<T> run{sample.grid.axes > 0
                                 ? found.find(&views[0].at<T>(n, p, 0), steps, count,
                                              by_channels ? 1 : views[2].strides[1], sample)
                                 : Taps<T>{&views[0].at<std::int64_t>(n, p, 0), &views[1].at<T>(n, p, 0),
                                           views[0].shape[2], steps[2], steps[1]},
                             {&views[2].at<T>(n, 0, channel), views[2].strides[1], views[2].strides[2]},
                             {&views[3].at<T>(n, p, channel), views[3].strides[1], views[3].strides[2]},
                             count,
                             block.ranges[2].size()};
            if (sample.pass == Pass::Forward) by_channels ? blend_by_channels(run) : blend_by_points(run);
            if (sample.pass == Pass::TableGradient) by_channels ? spread_by_channels(run) : spread_by_points(run);
            if (sample.pass == Pass::PointGradient)
                write_point_gradient(run, sample.grid.axes, by_channels, &views[4].at<T>(n, p, 0),
                                     views[4].strides);
        }
    }
}

template <Pass Which>
[[gnu::flatten]] void patch_block(const Block& block, primitive::Sample::Grid grid) {
    grid.taps = 2;  // As a constant, it removes the other filters.
    const std::int64_t end = block.ranges[1].end;
    constexpr int most = Patches<Which>::most;
    Patches<Which> patches;
    for (std::int64_t n = block.ranges[0].begin; n < block.ranges[0].end; ++n) {
        for (std::int64_t p = block.ranges[1].begin; p < end; p += most)
            patches.run(block, grid, n, p, end - p < most ? end - p : most);
    }
}

void sample_floats(const Block& block, const primitive::Sample& sample, bool by_channels) {
    if (!has_patches(block.views, sample.grid)) return sample_block<float>(block, sample, by_channels);
    if (sample.pass == Pass::Forward) patch_block<Pass::Forward>(block, sample.grid);
    if (sample.pass == Pass::TableGradient) patch_block<Pass::TableGradient>(block, sample.grid);
    if (sample.pass == Pass::PointGradient) patch_block<Pass::PointGradient>(block, sample.grid);
}

}  // namespace

TILEGRAD_KERNELS(SampleKernels) { return {sample_floats, sample_block<double>}; }

}  // namespace tilegrad::detail
