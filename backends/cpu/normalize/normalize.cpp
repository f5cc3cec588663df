// Normalize calls: the fused passes of batch and group normalization.
#include <algorithm>
#include <cmath>
#include <limits>

#include "tilegrad/backends/cpu/normalize/channel_kernels.hpp"
#include "tilegrad/backends/cpu/primitives.hpp"
#include "tilegrad/backends/cpu/simd/dispatch.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

constexpr std::int64_t cache_line_floats = 16;

/// An operand of shape (rows, sets, channels) in the space of the passes.
Box rows_per_channel() { return {Reach::all(), Reach::along(0), Reach::along(2)}; }

/// The passes over one tensor, whose elements are computed as `T`.
template <class T>
class Passes {
public:
    Passes(const ChannelNorm& norm, const Tensor& x) : norm_(norm), layout_(x.layout()) {
        const std::int64_t samples = x.size(0);
        const std::int64_t channels = x.size(1);
        const std::int64_t positions = x.numel() / (samples * channels);
        const std::int64_t sets = norm.per_sample ? samples : 1;
        shape_ = layout_ == Layout::ChannelsLast ? Shape{sets, samples / sets * positions, channels, 1}
                                                 : Shape{sets, samples / sets, channels, positions};
        x_ = folded(x);
    }

    /// The elements in one channel of one set.
    double count() const { return static_cast<double>(shape_[1] * shape_[3]); }
    /// A new tensor of shape (rows, sets, channels).
    Tensor per_channel(std::int64_t rows, DType dtype = dtype_of<T>) const {
        return new_tensor(norm_.name, {rows, shape_[0], shape_[2]}, dtype);
    }
    Tensor folded(const Tensor& x) const {
        return strided_view(converted(x, dtype_of<T>, layout_), shape_, dense_strides(shape_));
    }
    /// The first element of each channel of each set.
    Tensor first_elements() const {
        const Tensor first = strided_view(x_, {shape_[0], shape_[2]}, {x_.strides()[0], x_.strides()[2]});
        return converted(first, dtype_of<T>, Layout::ChannelsFirst);
    }

    /// The first pass. `dy` is folded, or an undefined tensor going forward.
    Tensor sum(const Tensor& centers, const Tensor& dy) const {
        Tensor totals = per_channel(2, DType::Float64);
        const auto& table = kernels<ChannelKernels<T>>();
        launch({.name = norm_.name,
                .space = space(true),
                .operands = {reads(x_), reads(dy), reads(centers, {Reach::along(0), Reach::along(2)}),
                             sums(totals, rows_per_channel())},
                .cost = 1.5},
               dy.defined() ? table.sum_backward : table.sum_forward);
        return totals;
    }

    /// The second pass.
    void map(const Tensor& dy, const Tensor& coefficients, const Tensor& result) const {
        const auto& table = kernels<ChannelKernels<T>>();
        launch_with(
            KernelPromise::InPlace,
            {.name = norm_.name,
             .space = space(false),
             .operands = {reads(x_), reads(dy), reads(coefficients, rows_per_channel()), writes(folded(result))}},
            dy.defined() ? table.map_backward : table.map_forward);
    }

    /// The small step between the passes: calls `body(views, set, channels)` for each group of each set. The
    /// operands end in the axes (sets, channels), or have only the channels.
    template <class Body>
    void for_each_group(std::vector<Operand> operands, const Body& body) const {
        const std::int64_t size = norm_.group_size;
        for (Operand& operand : operands) {
            if (!operand.tensor->defined()) continue;
            operand.box.assign(operand.tensor->rank(), Reach::all());
            operand.box.back() = Reach::window(1, size, 0, size);
            if (operand.box.size() > 1) operand.box[operand.box.size() - 2] = Reach::along(0);
        }
        launch({.name = norm_.name,
                .space = {{shape_[0]}, {shape_[2] / size}},
                .operands = std::move(operands),
                .cost = 32 * static_cast<double>(size)},
               [body, size](const Block& block) {
                   for (std::int64_t set = block.ranges[0].begin; set < block.ranges[0].end; ++set) {
                       for (std::int64_t group = block.ranges[1].begin; group < block.ranges[1].end; ++group) {
                           body(block.views, set, Range{group * size, (group + 1) * size});
                       }
                   }
               });
    }

private:
    SmallVector<Axis> space(bool summed) const {
        const std::int64_t grain = shape_[3] == 1 ? cache_line_floats : 1;
        return {{shape_[0]},
                {.length = shape_[1], .grain = grain, .summed = summed},
                {.length = shape_[2], .grain = grain},
                {.length = shape_[3], .grain = 16 * cache_line_floats, .summed = summed}};
    }

    const ChannelNorm& norm_;
    Layout layout_;
    Shape shape_;
    Tensor x_;
};

template <class T>
double value_or(const View& parameter, std::int64_t channel, double fallback) {
    return parameter.bytes != nullptr ? parameter.at<T>(channel) : fallback;
}

/// How the second pass measures deviations: from the mean as `T` holds it, in a unit near the standard deviation.
template <class T>
struct Deviations {
    T center;
    double rest;  ///< From the center to the mean.
    double unit = 1;

    Deviations(double mean, double inverse) : center(static_cast<T>(mean)), rest(mean - center) {
        constexpr double far = 0x1p20;
        // Within 16 deviations of 0, the center is as good as the mean.
        if (!std::isfinite(mean) || std::abs(mean) * inverse < 16) rest = 0;
        if (inverse > 0 && inverse < 1 / far) unit = std::max(std::exp2(std::logb(inverse)), smallest);
        if (inverse > far && std::abs(mean) < 1) unit = std::min(std::exp2(std::logb(inverse)), 1 / smallest);
    }

    void write(const View& coefficients, std::int64_t set, std::int64_t channel, double scale, double shift,
               double slope) const {
        const double values[coefficient_rows] = {unit, center * unit, scale, shift, slope};
        for (int row = 0; row < coefficient_rows; ++row)
            coefficients.at<T>(row, set, channel) = static_cast<T>(values[row]);
    }

private:
    static constexpr double smallest = std::numeric_limits<T>::min();
};

struct ForwardOperands {
    enum { totals, centers, weight, bias, running_mean, running_var, statistics, coefficients };
};

/// Turns a group's sums into its statistics and its channels' coefficients.
template <class T>
struct ForwardCoefficients : ForwardOperands {
    ChannelNorm norm;
    double count;

    /// The mean and the variance, from each channel's own and from how far the channels lie apart.
    std::pair<double, double> measure(const View* views, std::int64_t set, Range group) const {
        const auto offset = [&](std::int64_t channel) { return views[totals].at<double>(0, set, channel) / count; };
        const auto mean_of = [&](std::int64_t channel) {
            return views[centers].at<T>(set, channel) + offset(channel);
        };
        const auto size = static_cast<double>(group.size());
        const double first = mean_of(group.begin);
        double mean = 0;
        for (std::int64_t channel = group.begin; channel < group.end; ++channel) mean += mean_of(channel) - first;
        mean = std::isinf(first) ? first : first + mean / size;
        double variance = 0;
        for (std::int64_t channel = group.begin; channel < group.end; ++channel) {
            const double own =
                views[totals].at<double>(1, set, channel) / count - offset(channel) * offset(channel);
            variance += std::max(own, 0.0) + (mean_of(channel) - mean) * (mean_of(channel) - mean);
        }
        return {mean, variance / size};
    }

    void operator()(const View* views, std::int64_t set, Range group) const {
        const auto [mean, variance] = norm.measures
                                          ? measure(views, set, group)
                                          : std::pair<double, double>(views[running_mean].at<T>(group.begin),
                                                                      views[running_var].at<T>(group.begin));
        if (norm.measures && views[running_mean].bytes != nullptr) {
            const auto move = [&](T& running, double measured) {
                if (norm.momentum == 0) return;
                const double kept = norm.momentum == 1 ? 0 : (1 - norm.momentum) * running;
                running = static_cast<T>(kept + norm.momentum * measured);
            };
            move(views[running_mean].at<T>(group.begin), mean);
            move(views[running_var].at<T>(group.begin), variance * count / (count - 1));
        }
        const double inverse = 1 / std::sqrt(variance + norm.eps);
        const Deviations<T> from(mean, inverse);
        for (std::int64_t channel = group.begin; channel < group.end; ++channel) {
            views[statistics].at<double>(0, set, channel) = mean;
            views[statistics].at<double>(1, set, channel) = inverse;
            const double scale = inverse * value_or<T>(views[weight], channel, 1);
            const double shift = value_or<T>(views[bias], channel, 0) - (from.rest == 0 ? 0 : from.rest * scale);
            from.write(views[coefficients], set, channel, scale / from.unit, shift, 0);
        }
    }
};

struct BackwardOperands {
    enum { totals, statistics, weight, weight_gradient, bias_gradient, coefficients };
};

/// Turns a group's sums into the gradients of its parameters and the coefficients of that of the input.
template <class T>
struct BackwardCoefficients : BackwardOperands {
    bool measures;
    double count;

    void operator()(const View* views, std::int64_t set, Range group) const {
        const auto total = [&](int row, std::int64_t channel) {
            return views[totals].at<double>(row, set, channel);
        };
        double inverse = views[statistics].at<double>(1, set, group.begin);
        // Beside statistics that are NaN, only a dy of zeros gives sums of zero.
        bool is_unused = std::isnan(inverse);
        for (std::int64_t channel = group.begin; is_unused && channel < group.end; ++channel)
            is_unused = total(0, channel) == 0 && total(1, channel) == 0;
        if (is_unused) inverse = 0;

        const Deviations<T> from(views[statistics].at<double>(0, set, group.begin), inverse);
        // Rounded so, ordinary gradients keep the bits that stored runs were trained with.
        if (from.unit == 1) inverse = static_cast<T>(inverse);
        const auto correlation = [&](std::int64_t channel) {
            return (total(1, channel) - from.rest * total(0, channel)) * inverse;
        };
        const double elements = count * static_cast<double>(group.size());
        double shift = 0;
        double slope = 0;
        for (std::int64_t channel = group.begin; measures && channel < group.end; ++channel) {
            const double scale = inverse * value_or<T>(views[weight], channel, 1);
            shift -= scale * total(0, channel) / elements;
            slope -= scale * correlation(channel) * (inverse / from.unit) / elements;
        }
        shift -= slope * (from.rest * from.unit);
        for (std::int64_t channel = group.begin; channel < group.end; ++channel) {
            views[bias_gradient].at<T>(set, channel) = static_cast<T>(total(0, channel));
            views[weight_gradient].at<T>(set, channel) = static_cast<T>(correlation(channel));
            from.write(views[coefficients], set, channel, inverse * value_or<T>(views[weight], channel, 1), shift,
                       slope);
        }
    }
};

template <class T>
void run_forward(const Call& call, const ChannelNorm& norm) {
    const Passes<T> passes(norm, call.input());
    // Summing around a value from the data keeps a large mean from drowning the variance.
    const Tensor centers = norm.measures ? passes.first_elements() : Tensor();
    const Tensor totals = norm.measures ? passes.sum(centers, {}) : Tensor();
    const auto access = norm.measures ? updates : reads;
    const Tensor coefficients = passes.per_channel(coefficient_rows);
    passes.for_each_group(
        {reads(totals), reads(centers), reads(call.input(1)), reads(call.input(2)), access(call.input(3), {}),
         access(call.input(4), {}), writes(call.output(1)), writes(coefficients)},
        ForwardCoefficients<T>{{}, norm, passes.count()});
    passes.map({}, coefficients, call.output());
}

template <class T>
void run_gradient(const Call& call, const ChannelNorm& norm) {
    const Passes<T> passes(norm, call.input());
    const Tensor& statistics = call.input(2);
    const Tensor dy = passes.folded(call.input(3));
    const Tensor means =
        strided_view(statistics, {statistics.size(1), statistics.size(2)}, {statistics.size(2), 1});
    const Tensor coefficients = passes.per_channel(coefficient_rows);
    passes.for_each_group(
        {reads(passes.sum(converted(means, dtype_of<T>), dy)), reads(statistics), reads(call.input(1)),
         writes(call.output(1)), writes(call.output(2)), writes(coefficients)},
        BackwardCoefficients<T>{{}, norm.measures, passes.count()});
    if (call.output().defined()) passes.map(dy, coefficients, call.output());
}

}  // namespace

void run_on_tiles(const Call& call, const primitive::Normalize& normalize) {
    const bool is_wide = call.input().dtype() == DType::Float64;
    if (normalize.pass == primitive::Normalize::Pass::Forward)
        return (is_wide ? run_forward<double> : run_forward<float>)(call, normalize.norm);
    (is_wide ? run_gradient<double> : run_gradient<float>)(call, normalize.norm);
}

}  // namespace tilegrad::detail
