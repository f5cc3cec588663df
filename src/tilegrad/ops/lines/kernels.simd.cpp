#include "tilegrad/ops/lines/kernels.hpp"

#include "tilegrad/ops/lines/walk.hpp"

namespace tilegrad::detail {
namespace {

using namespace simd;

template <class T>
Vec<T> sum_of(const LineWalk<T>& lines, std::span<Vec<T>> line) {
    Vec<T> sum{};
    for (const Vec<T> values : line) sum += values;
    return lines.sum(sum);
}

template <class T>
Vec<T> dot(const LineWalk<T>& lines, std::span<Vec<T>> a, std::span<Vec<T>> b) {
    Vec<T> sum{};
    for (std::size_t i = 0; i < a.size(); ++i) sum = fma(a[i], b[i], sum);
    return lines.sum(sum);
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
    Vec<T> sum{};
    for (std::size_t i = 0; i < x.size(); ++i) sum += result[i] = exp_below_zero(x[i] - shift);
    return lines.sum(sum);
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
            for (Vec<T>& values : x) values *= scale;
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
            const Vec<T> expected = dot(lines, y, dy);
            for (std::size_t i = 0; i < y.size(); ++i) dy[i] = y[i] * (dy[i] - expected);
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
            for (std::size_t i = 0; i < y.size(); ++i) dy[i] -= exp_below_zero(y[i]) * sum;
            lines.write(2, dy);
        }
    }
};

/// Takes the mean off `x` if the settings say so, and returns one over the root mean square of what is left.
template <class T>
Vec<T> center(const LineWalk<T>& lines, std::span<Vec<T>> x, const LineSettings& settings) {
    const auto length = static_cast<T>(lines.length());
    if (settings.centered) {
        const Vec<T> mean = sum_of(lines, x) / length;
        for (Vec<T>& values : x) values -= mean;
        lines.pad(x, 0);
    }
    Vec<T> spread = dot(lines, x, x) / length + static_cast<T>(settings.eps);
    for (int lane = 0; lane < lanes<T>; ++lane) spread[lane] = static_cast<T>(__builtin_sqrt(spread[lane]));
    return 1 / spread;
}

struct LayerNorm {
    template <class T>
    static void run(LineWalk<T>& lines, const LineSettings& settings) {
        const auto weight = lines.read_shared(1, 1, 1);
        const auto bias = lines.read_shared(2, 2, 0);
        while (lines.next()) {
            const auto x = lines.read(0, 0);
            const Vec<T> scale = center(lines, x, settings);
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
            const Vec<T> scale = center(lines, x, settings);
            Vec<T> sum{};
            Vec<T> correlation{};
            for (std::size_t i = 0; i < x.size(); ++i) {
                x[i] *= scale;
                sum = fma(dy[i], weight[i], sum);
                correlation = fma(dy[i] * weight[i], x[i], correlation);
            }
            const Vec<T> offset = settings.centered ? lines.sum(sum) / length : Vec<T>{};
            const Vec<T> slope = lines.sum(correlation) / length;
            for (std::size_t i = 0; i < x.size(); ++i) {
                const Vec<T> normalized = x[i];
                x[i] = (dy[i] * weight[i] - fma(normalized, slope, offset)) * scale;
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
            Vec<T> loss = labels.weight * ((largest - lines.sum(picked)) + log_sum);
            if (smoothing != 0) {
                for (Vec<T>& values : x) values = (largest - values) + log_sum;
                lines.pad(x, 0);
                loss = (1 - smoothing) * loss +
                       smoothing / static_cast<T>(lines.length()) * dot(lines, x, class_weights);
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
            for (std::size_t i = 0; i < x.size(); ++i) {
                const Vec<T> target = even_shares[i] + (lines.positions(i) == labels.position ? label_share : 0);
                x[i] = labels.position < 0 ? 0 : fma(x[i], scale, -target) * dy;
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
