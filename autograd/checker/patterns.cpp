#include "tilegrad/autograd/checker/patterns.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "tilegrad/framework/creation.hpp"

namespace tilegrad::detail::checker {
namespace {

using Measurements = std::vector<SampledGradient::Measured>;

constexpr int most_border_axes = 3;
constexpr int widest_border = 3;

std::vector<std::int64_t> pick_elements(const Shape& shape, std::int64_t size, std::int64_t suspect,
                                        std::int64_t count, Generator& generator) {
    if (count >= size) {
        std::vector<std::int64_t> all(size);
        std::iota(all.begin(), all.end(), 0);
        return all;
    }
    const Ints strides = dense_strides(shape);
    const std::int64_t axes = std::clamp<std::int64_t>(std::ssize(shape) - 2, 1, most_border_axes);
    std::set<std::int64_t> picked{suspect};
    for (std::int64_t draw = 0; std::ssize(picked) < count; ++draw) {
        std::int64_t element = generator.below(size);
        if (draw % 3 == 0) {
            const auto axis = shape.size() - 1 - generator.below(axes);
            const std::int64_t edge = generator.below(2) * (shape[axis] - 1);
            element += (edge - unravel(element, shape)[axis]) * strides[axis];
        }
        picked.insert(element);
    }
    return {picked.begin(), picked.end()};
}

/// The derivative by one element of the outputs' sum, weighted by `upstream`.
SampledGradient::Measured weighted_sum(const Judge& judge, std::int64_t element, const Slopes& slopes,
                                       const Values& upstream) {
    SampledGradient::Measured sum{{.element = element}};
    double unmoved = 0;
    for (std::int64_t k = 0; k < std::ssize(slopes); ++k) {
        if (upstream[k] == 0) continue;
        const auto [value, error] = slopes[k].likeliest();
        if (value == 0 && std::isfinite(error)) {
            unmoved = std::max(unmoved, error);
            continue;
        }
        sum.expected += upstream[k] * value;
        sum.tolerance += std::abs(upstream[k]) * judge.entry(element, k, value, slopes[k]).tolerance;
        sum.accuracy += std::abs(upstream[k]) * error;
    }
    sum.tolerance += 2 * unmoved + judge.floor();
    return sum;
}

/// The ratio of backward to expected, if all the wrong elements share one.
std::optional<double> common_factor(const Measurements& wrong) {
    const auto& clearest = *std::ranges::max_element(
        wrong, {}, [](const SampledGradient::Measured& m) { return std::abs(m.expected) / m.tolerance; });
    if (std::abs(clearest.expected) <= clearest.tolerance) return std::nullopt;
    const double factor = clearest.backward / clearest.expected;
    const double doubt = std::abs(clearest.tolerance / clearest.expected);
    const bool shared = std::ranges::all_of(wrong, [&](const SampledGradient::Measured& m) {
        return std::abs(m.backward - factor * m.expected) <=
               std::max(1.0, std::abs(factor)) * (m.tolerance + doubt * std::abs(m.expected));
    });
    return shared ? std::optional(factor) : std::nullopt;
}

/// Whether the values that the wrong elements should have are elsewhere in the gradient, and not by chance.
bool are_elsewhere(const Measurements& wrong, Values gradient) {
    std::erase_if(gradient, [](double value) { return std::isnan(value); });
    std::ranges::sort(gradient);
    const auto occurs = [&](double value, double accuracy) {
        const auto next = std::ranges::lower_bound(gradient, value - accuracy);
        return next != gradient.end() && *next <= value + accuracy;
    };
    int sought = 0;
    int found = 0;
    int decoys_found = 0;
    for (const SampledGradient::Measured& m : wrong) {
        if (std::abs(m.expected) <= m.tolerance) continue;
        ++sought;
        found += occurs(m.expected, 2 * m.accuracy) ? 1 : 0;
        decoys_found += occurs(m.expected * 1.0371, 2 * m.accuracy) ? 1 : 0;
    }
    return found > 0 && 4 * found >= 3 * sought && 2 * decoys_found < found;
}

/// Whether all the wrong elements are near the ends of the last axes, and not by chance.
bool are_at_borders(const Measurements& wrong, const Measurements& all, const Shape& shape) {
    for (int axes = 1; axes <= std::min<int>(most_border_axes, std::ssize(shape)); ++axes) {
        for (int width = 1; width <= widest_border; ++width) {
            const auto at_border = [&](const SampledGradient::Measured& m) {
                const Ints index = unravel(m.element, shape);
                for (std::size_t axis = shape.size() - axes; axis < shape.size(); ++axis) {
                    if (shape[axis] > 2 * width && (index[axis] < width || index[axis] >= shape[axis] - width))
                        return true;
                }
                return false;
            };
            if (!std::ranges::all_of(wrong, at_border)) continue;
            const double share = static_cast<double>(std::ranges::count_if(all, at_border)) / std::ssize(all);
            if (std::pow(share, std::ssize(wrong)) < (wrong.size() > 1 ? 0.17 : 0.05)) return true;
        }
    }
    return false;
}

}  // namespace

SampledGradient sample_gradient(Differences& differences, std::size_t argument, std::int64_t suspect,
                                std::int64_t count, Generator& generator) {
    const Subject& subject = differences.subject();
    const Precision& precision = differences.precision();
    const Values& values = differences.point()[argument];
    const Values upstream = rounded(random_upstream(differences.outputs(), generator), precision.dtype);
    SampledGradient result{subject.backward(differences.point(), upstream).gradient(argument)};
    const Judge judge(differences, argument, largest(result.gradient));
    const Shape& shape = subject.arguments()[argument].given.shape();
    for (const std::int64_t element : pick_elements(shape, std::ssize(values), suspect, count, generator)) {
        if (!std::isfinite(values[element])) continue;
        auto sum = weighted_sum(judge, element, differences.column(argument, element, false), upstream);
        const double size = std::max(std::abs(sum.expected), std::abs(result.gradient[element]));
        if (sum.tolerance > 10 * precision.tolerance * size && size > 0) {
            sum = weighted_sum(judge, element, differences.column(argument, element, true), upstream);
        }
        sum.backward = result.gradient[element];
        if (std::isfinite(sum.tolerance)) result.measured.push_back(sum);
    }
    return result;
}

void find_patterns(const SampledGradient& sampled, InputReport& report) {
    Measurements wrong;
    Values errors(sampled.gradient.size(), not_a_number);
    for (const SampledGradient::Measured& m : sampled.measured) {
        errors[m.element] = m.is_wrong() ? m.error() : 0;
        if (m.is_wrong()) wrong.push_back(m);
    }
    report.errors = from_vector(errors, report.shape);
    report.measured = std::ssize(sampled.measured);
    report.wrong = std::ssize(wrong);
    if (wrong.empty()) return;

    // One wrong element among right ones has some ratio, but that is no pattern.
    const bool may_have_factor = wrong.size() > 1 || sampled.measured.size() == 1;
    if (std::ranges::all_of(wrong, [](const SampledGradient::Measured& m) { return m.backward == 0; })) {
        report.patterns.push_back(GradPattern::Zeros);
    } else if (const auto factor = common_factor(wrong); factor && may_have_factor) {
        const bool flipped = std::abs(*factor + 1) < 0.02;
        report.patterns.push_back(flipped ? GradPattern::FlippedSign : GradPattern::ConstantFactor);
        report.factor = *factor;
    } else if (are_elsewhere(wrong, sampled.gradient)) {
        report.patterns.push_back(GradPattern::WrongPlaces);
    }
    if (are_at_borders(wrong, sampled.measured, report.shape))
        report.patterns.push_back(GradPattern::OnlyAtBorders);
}

}  // namespace tilegrad::detail::checker
