#include "tilegrad/autograd/checker/sanity_checks.hpp"

#include <algorithm>
#include <cmath>

#include "tilegrad/autograd/checker/comparison.hpp"
#include "tilegrad/framework/format.hpp"

namespace tilegrad::detail::checker {
namespace {

constexpr int repeats = 3;

/// The first position where the two differ by more than `tolerance`. NaN matches NaN.
std::optional<std::int64_t> first_difference(const Values& a, const Values& b, double tolerance = 0) {
    for (std::int64_t i = 0; i < std::ssize(a); ++i) {
        const bool alike =
            a[i] == b[i] || std::abs(a[i] - b[i]) <= tolerance || (std::isnan(a[i]) && std::isnan(b[i]));
        if (!alike) return i;
    }
    return std::nullopt;
}

std::optional<std::int64_t> first_nan(const Values& values) {
    const auto found = std::ranges::find_if(values, [](double value) { return std::isnan(value); });
    return found == values.end() ? std::nullopt : std::optional(found - values.begin());
}

std::string element_name(const Argument& argument, std::int64_t element) {
    return fmt::format("{} at {}", argument.name, bracketed(unravel(element, argument.given.shape())));
}

std::string output_name(const Subject& subject, std::int64_t flat_output) {
    const auto [output, index] = subject.place_of(flat_output);
    return fmt::format("output {} at {}", output, bracketed(index));
}

std::optional<Violation> changed_argument(const Subject& subject, const Run& run, std::string_view culprit) {
    for (std::size_t i = 0; i < run.arguments.size(); ++i) {
        const Argument& argument = subject.arguments()[i];
        if (!argument.given.defined() || argument.kind == Argument::Kind::Buffer) continue;
        const Values before = argument.given.to_vector<double>();
        const Values after = run.arguments[i].to_vector<double>();
        if (const auto at = first_difference(before, after)) {
            return Violation{
                {GradFault::ChangedInput, fmt::format("the {} changed {} from {} to {}", culprit,
                                                      element_name(argument, *at), before[*at], after[*at])},
                i};
        }
    }
    return std::nullopt;
}

bool changed_upstream(const Run& run, const Values& upstream) {
    Values after;
    for (const Tensor& dy : run.upstream) {
        if (!dy.defined()) continue;
        const Values values = dy.to_vector<double>();
        after.insert(after.end(), values.begin(), values.end());
    }
    return first_difference(upstream, after).has_value();
}

Violation in_gradient(const Subject& subject, std::size_t argument, const Entry& entry, GradProblem problem) {
    const GradElement element{.index = unravel(entry.element, subject.arguments()[argument].given.shape()),
                              .backward = entry.backward,
                              .expected = entry.expected,
                              .tolerance = entry.tolerance,
                              .dtype = subject.dtype(argument)};
    return {std::move(problem), argument, element};
}

std::optional<Violation> not_finite(const Subject& subject, const Point& point, const Run& run) {
    for (const std::size_t argument : subject.checked()) {
        const Values gradient = run.gradient(argument);
        for (std::int64_t i = 0; i < std::ssize(gradient); ++i) {
            if (std::isfinite(gradient[i]) || !std::isfinite(point[argument][i])) continue;
            const std::string text = fmt::format("the gradient of {} is {}, for the value {}",
                                                 element_name(subject.arguments()[argument], i),
                                                 std::isnan(gradient[i]) ? "NaN" : "infinite", point[argument][i]);
            return in_gradient(subject, argument, {i, -1, gradient[i], not_a_number}, {GradFault::NotFinite, text});
        }
    }
    return std::nullopt;
}

}  // namespace

std::optional<Violation> check_forward(const Subject& subject, const Point& point,
                                       const GradCheckOptions& options) {
    for (const std::size_t argument : subject.checked()) {
        if (const auto at = first_nan(point[argument])) {
            return Violation{{GradFault::NotFinite, element_name(subject.arguments()[argument], *at) + " is NaN"},
                             argument};
        }
    }
    const Run first = subject.forward(point);
    if (!options.in_place) {
        if (auto changed = changed_argument(subject, first, "function")) return changed;
    }
    if (const auto at = first_nan(first.outputs)) {
        return Violation{{GradFault::NotFinite, output_name(subject, *at) + " is NaN"}};
    }
    const Values again = subject.forward(point).outputs;
    if (const auto at = first_difference(first.outputs, again, options.repeat_tolerance * largest(again))) {
        return Violation{
            {GradFault::NotRepeatable, fmt::format("the forward pass differs between runs: {} was {}, then {}",
                                                   output_name(subject, *at), first.outputs[*at], again[*at])}};
    }
    return std::nullopt;
}

std::optional<Violation> check_backward(const Subject& subject, const Point& point, const GradCheckOptions& options,
                                        Generator& generator) {
    // Seven bits are exact in every dtype.
    const Values upstream = generator.weights(subject.output_size(), 7);
    const Run first = subject.backward(point, upstream);
    if (!options.in_place) {
        if (auto changed = changed_argument(subject, first, "backward pass")) return changed;
    }
    if (changed_upstream(first, upstream)) {
        return Violation{{GradFault::ChangedInput,
                          "the backward pass changed its upstream gradient, which other rules may share"}};
    }
    // The values are taken now, since a rule might hand out a buffer that it fills again.
    Point gradients(point.size());
    for (const std::size_t argument : subject.checked()) gradients[argument] = first.gradient(argument);
    for (int repeat = 0; repeat < repeats; ++repeat) {
        const Run again = subject.backward(point, upstream);
        for (const std::size_t argument : subject.checked()) {
            const Values& before = gradients[argument];
            const Values now = again.gradient(argument);
            const auto at = first_difference(before, now, options.repeat_tolerance * largest(before));
            if (!at) continue;
            const std::string text =
                fmt::format("the backward pass differs between runs: the gradient of {} was {}, then {}",
                            element_name(subject.arguments()[argument], *at), before[*at], now[*at]);
            return in_gradient(subject, argument, {*at, -1, now[*at], before[*at]},
                               {GradFault::NotRepeatable, text});
        }
    }
    return std::nullopt;
}

std::optional<Violation> check_gradients(const Subject& subject, const Point& point, const Precision& precision,
                                         const GradCheckOptions& options, Generator& generator) {
    const Values upstream = random_upstream(subject.forward(point).outputs, generator, 7);
    const Run plain = subject.backward(point, upstream);
    if (auto found = not_finite(subject, point, plain)) return found;
    Point gradients(point.size());
    for (const std::size_t argument : subject.checked()) gradients[argument] = plain.gradient(argument);

    // Powers of two leave the rounding as it is, so even a gradient that is all noise scales exactly.
    const Format format = format_of(precision.dtype);
    const double large = size_of(precision.dtype) == 2 ? 2 : 0x1p20;
    for (const double factor : {-1.0, large, 1 / large, 0.0}) {
        Values scaled = upstream;
        for (double& value : scaled) value *= factor;
        const Run run = subject.backward(point, scaled);
        for (const std::size_t argument : subject.checked()) {
            const Values gradient = run.gradient(argument);
            const double size = std::abs(factor) * largest(gradients[argument]);
            if (size > format.largest * 0x1p-20 && factor == large) continue;
            const double tolerance =
                (precision.tolerance + options.repeat_tolerance) * size + 0x1p10 * format.smallest;
            for (std::int64_t i = 0; i < std::ssize(gradient); ++i) {
                const Entry entry{i, -1, gradient[i], factor * gradients[argument][i], tolerance};
                if (!entry.is_wrong() || !std::isfinite(point[argument][i])) continue;
                const std::string text = fmt::format(
                    "the backward pass is not linear in the upstream gradient: with {:g} times as much, the "
                    "gradient "
                    "of {} goes from {:.7g} to {:.7g}",
                    factor, element_name(subject.arguments()[argument], i), gradients[argument][i], gradient[i]);
                return in_gradient(subject, argument, entry, {GradFault::NotLinear, text});
            }
        }
    }
    return std::nullopt;
}

}  // namespace tilegrad::detail::checker
