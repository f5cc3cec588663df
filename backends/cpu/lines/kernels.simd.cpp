#include "tilegrad/backends/cpu/lines/kernels.hpp"

#include "tilegrad/backends/cpu/lines/walk.hpp"
#include "tilegrad/framework/primitives/faults.hpp"

namespace tilegrad::detail {
namespace {

using namespace simd;

/// Calls `add(sum, i)` for each vector of a line. Short runs are summed on their own first, which keeps the
/// rounding error of a long line small.
template <class T>
Vec<T> total(const LineWalk<T>& lines, std::size_t size, const auto& add) {
    constexpr std::size_t run_length = 128;
    Vec<T> sum{};
    for (std::size_t i = 0; i < size;) {
        Vec<T> part{};
        for (const std::size_t end = size - i < run_length ? size : i + run_length; i < end; ++i)
            part = add(part, i);
        sum += part;
    }
    return lines.sum(sum);
}

template <class T>
Vec<T> sum_of(const LineWalk<T>& lines, std::span<Vec<T>> line) {
    return total(lines, line.size(), [=](Vec<T> sum, std::size_t i) { return sum + line[i]; });
}

template <class T>
Vec<T> dot(const LineWalk<T>& lines, std::span<Vec<T>> a, std::span<Vec<T>> b) {
    return total(lines, a.size(), [=](Vec<T> sum, std::size_t i) { return fma(a[i], b[i], sum); });
}

/// a * b, and 0 where either is, even if the other is infinite or NaN.
template <class V>
V strong_product(V a, V b) {
    return ((a == 0) | (b == 0)) ? 0 : a * b;
}

template <class T>
Vec<T> strong_dot(const LineWalk<T>& lines, std::span<Vec<T>> a, std::span<Vec<T>> b) {
    return total(lines, a.size(), [=](Vec<T> sum, std::size_t i) {
        return ((a[i] == 0) | (b[i] == 0)) ? sum : fma(a[i], b[i], sum);
    });
}

template <class T>
Vec<T> largest_magnitude(const LineWalk<T>& lines, std::span<Vec<T>> line) {
    Vec<T> largest{};
    for (const Vec<T> values : line) largest = abs(values) > largest ? abs(values) : largest;
    return lines.max(largest);
}

/// It may miss a NaN, which then shows in the sum of the exponentials.
template <class T>
Vec<T> max_of(const LineWalk<T>& lines, std::span<Vec<T>> line) {
    Vec<T> largest = splat(-infinity<T>);
    for (const Vec<T> values : line) largest = values > largest ? values : largest;
    return lines.max(largest);
}

/// Writes exp(x - shift) to `result`, and returns the sum. No x is above the shift.
template <class T>
Vec<T> exponentiate(const LineWalk<T>& lines, std::span<Vec<T>> x, Vec<T> shift, std::span<Vec<T>> result) {
    return total(lines, x.size(),
                 [=](Vec<T> sum, std::size_t i) { return sum + (result[i] = exp_below_zero(x[i] - shift)); });
}

struct Softmax {
    template <class T>
    static void run(LineWalk<T>& lines, const LineSettings& settings) {
        while (lines.next()) {
            const auto x = lines.read(0, 0, -infinity<T>);
            Vec<T> largest = max_of(lines, x);
            if (settings.zero_if_masked) largest = largest == -infinity<T> ? 0 : largest;
            const Vec<T> sum = exponentiate(lines, x, largest, x);
            const Vec<T> scale = sum == 0 ? 0 : 1 / sum;
            if (settings.zero_if_masked && any_lane(is_nan(scale))) {
                for (Vec<T>& values : x) values = strong_product(values, scale);
            } else {
                for (Vec<T>& values : x) values *= scale;
            }
            lines.write(1, x);
        }
    }
};

struct SoftmaxBackward {
    template <class T>
    static void run(LineWalk<T>& lines, const LineSettings& /*settings*/) {
        while (lines.next()) {
            const auto y = lines.read(0, 0);
            const auto dy = lines.read(1, 1);
            Vec<T> expected = dot(lines, y, dy);
            if (any_lane(is_not_finite(expected))) {
                expected = strong_dot(lines, y, dy);
                for (std::size_t i = 0; i < y.size(); ++i) dy[i] = strong_product(y[i], dy[i] - expected);
            } else {
                for (std::size_t i = 0; i < y.size(); ++i) dy[i] = y[i] * (dy[i] - expected);
            }
            lines.write(2, dy);
        }
    }
};

struct LogSoftmax {
    template <class T>
    static void run(LineWalk<T>& lines, const LineSettings& /*settings*/) {
        while (lines.next()) {
            const auto x = lines.read(0, 0, -infinity<T>);
            const Vec<T> largest = max_of(lines, x);
            const Vec<T> log_sum = log(exponentiate(lines, x, largest, lines.buffer(1)));
            for (Vec<T>& values : x) values = (values - largest) - log_sum;
            lines.write(1, x);
        }
    }
};

struct LogSoftmaxBackward {
    template <class T>
    static void run(LineWalk<T>& lines, const LineSettings& /*settings*/) {
        while (lines.next()) {
            const auto y = lines.read(0, 0);
            const auto dy = lines.read(1, 1);
            const Vec<T> sum = sum_of(lines, dy);
            for (std::size_t i = 0; i < y.size(); ++i) dy[i] -= strong_product(exp_below_zero(y[i]), sum);
            lines.write(2, dy);
        }
    }
};

/// Takes the mean off `x` in the lanes of `wanted`, and returns it.
template <class T>
Vec<T> subtract_mean(const LineWalk<T>& lines, std::span<Vec<T>> x, Mask<Vec<T>> wanted) {
    const Vec<T> mean = wanted ? sum_of(lines, x) / static_cast<T>(lines.length()) : 0;
    for (Vec<T>& values : x) values -= mean;
    lines.pad(x, 0);
    return mean;
}

template <class T>
struct Scales {
    Vec<T> of_buffer;  ///< Normalizes what `center` has left in the buffer.
    Vec<T> of_input;   ///< One over the root of the variance plus eps.
};

/// `center` for the lines in `hard`, whose squares leave the range, or whose mean is so far out that its rounding
/// error shows. They are scaled to about 1 and centered twice. The other lines come out as they were.
template <class T>
[[gnu::cold, gnu::noinline]] Scales<T> center_carefully(const LineWalk<T>& lines, const LineSettings& settings,
                                                        Mask<Vec<T>> hard, Vec<T> scale) {
    using V = Vec<T>;
    const auto x = lines.read(0, 0);
    const V peak = largest_magnitude(lines, x);
    const V power_below = reinterpret<V>(reinterpret<Mask<V>>(peak) & reinterpret<Mask<V>>(splat(infinity<T>)));
    const V unit = hard ? (power_below == 0 ? splat(std::numeric_limits<T>::min()) : power_below) : 1;
    for (V& values : x) values /= unit;
    if (settings.centered) {
        subtract_mean(lines, x, V{} == 0);
        subtract_mean(lines, x, hard);
    }
    const V variance = dot(lines, x, x) / static_cast<T>(lines.length());
    Scales<T> scales{scale, scale};
    for (int lane = 0; lane < lanes<T>; ++lane) {
        if (hard[lane] == 0) continue;
        const double deviation =
            __builtin_hypot(__builtin_sqrt(variance[lane]) * unit[lane], __builtin_sqrt(settings.eps));
        scales.of_buffer[lane] = variance[lane] == 0 && deviation > 0 ? 0 : static_cast<T>(unit[lane] / deviation);
        scales.of_input[lane] = static_cast<T>(1 / deviation);
    }
    return scales;
}

/// Takes the mean off `x`, which is operand 0 in buffer 0, if the settings say so.
template <class T>
Scales<T> center(const LineWalk<T>& lines, std::span<Vec<T>> x, const LineSettings& settings) {
    using Limits = std::numeric_limits<T>;
    constexpr T farthest_mean = 16;  // in standard deviations
    const Vec<T> mean = settings.centered ? subtract_mean(lines, x, Vec<T>{} == 0) : Vec<T>{};
    const Vec<T> variance = dot(lines, x, x) / static_cast<T>(lines.length());
    Vec<T> spread = variance + static_cast<T>(settings.eps);
    const auto hard = is_not_finite(spread) | (spread < Limits::min() / Limits::epsilon()) |
                      (mean * mean > farthest_mean * farthest_mean * variance);
    for (int lane = 0; lane < lanes<T>; ++lane) spread[lane] = static_cast<T>(__builtin_sqrt(spread[lane]));
    const Vec<T> scale = 1 / spread;
    return any_lane(hard) ? center_carefully(lines, settings, hard, scale) : Scales<T>{scale, scale};
}

struct LayerNorm {
    template <class T>
    static void run(LineWalk<T>& lines, const LineSettings& settings) {
        const auto weight = lines.read_shared(1, 1, 1);
        const auto bias = lines.read_shared(2, 2, 0);
        while (lines.next()) {
            const auto x = lines.read(0, 0);
            const Vec<T> scale = center(lines, x, settings).of_buffer;
            for (std::size_t i = 0; i < x.size(); ++i) x[i] = fma(x[i] * scale, weight[i], bias[i]);
            lines.write(3, x);
        }
    }
};

struct LayerNormBackward {
    template <class T>
    static void run(LineWalk<T>& lines, const LineSettings& settings) {
        const auto weight = lines.read_shared(1, 1, 1);
        const auto length = static_cast<T>(lines.length());
        while (lines.next()) {
            const auto x = lines.read(0, 0);
            const auto dy = lines.read(2, 2);
            Scales<T> scales = center(lines, x, settings);
            if (any_lane(is_not_finite(scales.of_input))) {
                const auto unused = largest_magnitude(lines, dy) == 0;
                for (Vec<T>& values : x) values = unused ? 0 : values;
                scales = {unused ? 0 : scales.of_buffer, unused ? 0 : scales.of_input};
            }
            const Vec<T> correlation = total(lines, x.size(), [=](Vec<T> sum, std::size_t i) {
                return fma(dy[i] * weight[i], x[i] *= scales.of_buffer, sum);
            });
            const Vec<T> offset = settings.centered ? dot(lines, dy, weight) / length : Vec<T>{};
            const Vec<T> slope = correlation / length;
            for (std::size_t i = 0; i < x.size(); ++i) {
                const Vec<T> normalized = x[i];
                x[i] = (dy[i] * weight[i] - fma(normalized, slope, offset)) * scales.of_input;
                dy[i] *= normalized;
            }
            lines.write(3, x);
            if (lines.data(4) != nullptr) lines.write(4, dy);
        }
    }
};

/// The labels of the current lines, and their class weights. An ignored label is -1 and weighs 0.
template <class T>
struct Labels {
    Vec<T> position = splat<T>(-1);
    Vec<T> weight{};

    Labels(const LineWalk<T>& lines, const T* class_weights, const LineSettings& settings) {
        const auto* labels = lines.template start<std::int64_t>(1);
        const std::int64_t next_line = lines.lane_stride(1);
        for (int line = 0; line < lines.count(); ++line) {
            const std::int64_t label = labels[line * next_line];
            if (label == settings.ignore_index) continue;
            if (label < 0 || label >= lines.length()) fail_on_label(label, lines.length(), settings.ignore_index);
            position[line] = static_cast<T>(label);
            if (class_weights != nullptr) weight[line] = class_weights[label];
        }
        position = lines.spread(position);
        weight = class_weights != nullptr ? lines.spread(weight) : (position < 0 ? 0 : splat<T>(1));
    }
};

struct CrossEntropy {
    template <class T>
    static void run(LineWalk<T>& lines, const LineSettings& settings) {
        const auto class_weights = lines.read_shared(2, 1, 1);
        const auto smoothing = static_cast<T>(settings.label_smoothing);
        while (lines.next()) {
            const Labels<T> labels(lines, lines.data(2), settings);
            const auto x = lines.read(0, 0, -infinity<T>);
            const Vec<T> largest = max_of(lines, x);
            const Vec<T> log_sum = log(exponentiate(lines, x, largest, lines.buffer(2)));
            Vec<T> picked{};
            for (std::size_t i = 0; i < x.size(); ++i)
                picked = lines.positions(i) == labels.position ? x[i] : picked;
            Vec<T> loss = strong_product((1 - smoothing) * labels.weight, (largest - lines.sum(picked)) + log_sum);
            if (smoothing != 0) {
                const T share = smoothing / static_cast<T>(lines.length());
                for (Vec<T>& values : x) values = ((largest / 2 - values / 2) + log_sum / 2) * (2 * share);
                lines.pad(x, 0);
                loss += strong_dot(lines, x, class_weights);
            }
            lines.write_each(3, labels.position < 0 ? 0 : loss);
            lines.write_each(4, labels.weight);
        }
    }
};

struct CrossEntropyBackward {
    template <class T>
    static void run(LineWalk<T>& lines, const LineSettings& settings) {
        const auto smoothing = static_cast<T>(settings.label_smoothing);
        const auto even_shares = lines.read_shared(2, 1, 1);
        for (Vec<T>& values : even_shares) values *= smoothing / static_cast<T>(lines.length());
        const Vec<T> even_total = sum_of(lines, even_shares);
        while (lines.next()) {
            const Labels<T> labels(lines, lines.data(2), settings);
            const Vec<T> label_share = (1 - smoothing) * labels.weight;
            const Vec<T> dy = lines.read_each(3);
            const auto x = lines.read(0, 0, -infinity<T>);
            const Vec<T> scale = (label_share + even_total) / exponentiate(lines, x, max_of(lines, x), x);
            const auto unused = (labels.position < 0) | (dy == 0) | (label_share + even_total == 0);
            for (std::size_t i = 0; i < x.size(); ++i) {
                const Vec<T> target = even_shares[i] + (lines.positions(i) == labels.position ? label_share : 0);
                x[i] = unused ? 0 : fma(x[i], scale, -target) * dy;
            }
            lines.write(4, x);
        }
    }
};

template <class Kernel, class T>
[[gnu::flatten]] void run_lines(const Block& block, const LineSettings& settings) {
    LineWalk<T> lines(block, settings.across);
    Kernel::run(lines, settings);
}

template <class Kernel>
constexpr LineKernel compiled(int buffers, double cost) {
    return {run_lines<Kernel, float>, run_lines<Kernel, double>, buffers, cost};
}

}  // namespace

TILEGRAD_KERNELS(LineKernels) {
    return {.softmax = compiled<Softmax>(1, 6),
            .softmax_backward = compiled<SoftmaxBackward>(2, 3),
            .log_softmax = compiled<LogSoftmax>(2, 6),
            .log_softmax_backward = compiled<LogSoftmaxBackward>(2, 6),
            .layer_norm = compiled<LayerNorm>(3, 3),
            .layer_norm_backward = compiled<LayerNormBackward>(3, 5),
            .cross_entropy = compiled<CrossEntropy>(3, 6),
            .cross_entropy_backward = compiled<CrossEntropyBackward>(2, 7)};
}

}  // namespace tilegrad::detail
