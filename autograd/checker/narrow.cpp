#include "tilegrad/autograd/checker/narrow.hpp"

#include <algorithm>
#include <cmath>

namespace tilegrad::detail::checker {
namespace {

constexpr int noise_trials = 4;
constexpr int most_nearby_points = 3;

/// `values`, each changed at random by up to `share` of itself.
Values shaken(Values values, double share, Generator& generator) {
    for (double& value : values) value *= 1 + share * generator.weight() * std::abs(generator.weight());
    return values;
}

bool any_wrong(const std::vector<SampledGradient>& sampled) {
    return std::ranges::any_of(
        sampled, [](const SampledGradient& s) { return std::ranges::any_of(s.measured, &Entry::is_wrong); });
}

class DTypeComparison {
public:
    DTypeComparison(const Subject& narrow, const Subject& wide, double tolerance, const Values& upstream)
        : narrow_(narrow), wide_(wide), upstream_(upstream), format_(format_of(narrow.narrowest())) {
        for (const Tensor& output : narrow.outputs()) {
            if (output.defined() && is_floating(output.dtype()) &&
                format_of(output.dtype()).epsilon > format_.epsilon) {
                format_ = format_of(output.dtype());
            }
        }
        tolerance_ = std::max({tolerance, 1e-4, 2 * format_.epsilon});
    }

    double epsilon() const { return format_.epsilon; }

    std::vector<SampledGradient> at(const Point& point, Generator& generator) const {
        const Run low = narrow_.backward(point, upstream_);
        std::vector<SampledGradient> sampled(point.size());
        for (const std::size_t argument : narrow_.checked()) sampled[argument].gradient = low.gradient(argument);
        const Run high = wide_.backward(point, upstream_);
        for (const std::size_t argument : narrow_.checked()) {
            measure(point[argument], high.gradient(argument), sampled[argument]);
        }
        if (any_wrong(sampled)) allow_for_conditioning(point, low, high, sampled, generator);
        return sampled;
    }

private:
    void measure(const Values& values, const Values& expected, SampledGradient& sampled) const {
        // An element that is a sum has the rounding of its terms, which are about as large as the other elements.
        const double floor =
            std::max(tolerance_ / 8, 2 * format_.epsilon) * root_mean_square(expected) + 4 * format_.smallest;
        for (std::int64_t i = 0; i < std::ssize(expected); ++i) {
            const double size = std::abs(expected[i]);
            if (!std::isfinite(values[i]) || !(size < format_.largest * (1 - tolerance_))) continue;
            sampled.measured.push_back(
                {{i, -1, sampled.gradient[i], expected[i], tolerance_ * size + floor}, format_.epsilon * size});
        }
    }

    /// Widens the tolerances to what rounding does to this function. That shows in float64 too, on a smaller scale.
    void allow_for_conditioning(const Point& point, const Run& low, const Run& high,
                                std::vector<SampledGradient>& sampled, Generator& generator) const {
        constexpr double shake = 0x1p-51;
        Point noise(point.size());
        for (int trial = 0; trial < noise_trials; ++trial) {
            Point moved = point;
            for (const std::size_t argument : narrow_.checked())
                moved[argument] = shaken(point[argument], shake, generator);
            const Run run = wide_.backward(moved, shaken(upstream_, shake, generator));
            for (const std::size_t argument : narrow_.checked()) {
                const Values gradient = run.gradient(argument);
                noise[argument].resize(gradient.size());
                for (const Entry& entry : sampled[argument].measured) {
                    const double change = std::abs(gradient[entry.element] - entry.expected);
                    // What is more than this is a tie that broke, not rounding.
                    if (change < 1e-9 * std::abs(entry.expected) || change < 1e-12) {
                        noise[argument][entry.element] = std::max(noise[argument][entry.element], change);
                    }
                }
            }
        }
        const double scale = format_.epsilon / format_of(DType::Float64).epsilon;
        const bool is_half = format_.epsilon > format_of(DType::Float32).epsilon;
        const double gap = std::min(forward_gap(low.outputs, high.outputs), (is_half ? 4 : 1024) * format_.epsilon);
        for (const std::size_t argument : narrow_.checked()) {
            // A rule that reads a saved output, as 1 - y * y does, has the rounding of that output.
            const Values& values = point[argument];
            const double outputs_per_element =
                std::min(1.0, static_cast<double>(upstream_.size()) / std::ssize(values));
            const double output_scale = std::min(1.0, largest(high.outputs) / std::max(largest(values), 1e-300));
            const double shared = 2 * scale * root_mean_square(noise[argument]) +
                                  2 * gap * largest(high.gradient(argument)) +
                                  (is_half ? 2 : 16) * format_.epsilon * output_scale * outputs_per_element;
            for (Entry& entry : sampled[argument].measured) {
                entry.tolerance += shared + 2 * scale * noise[argument][entry.element];
            }
        }
    }

    const Subject& narrow_;
    const Subject& wide_;
    const Values& upstream_;
    Format format_;
    double tolerance_;
};

/// Takes over the entries that are right in `nearby` and wrong in `sampled`. NaN is never excused.
void excuse(std::vector<SampledGradient>& sampled, const std::vector<SampledGradient>& nearby) {
    for (std::size_t argument = 0; argument < sampled.size(); ++argument) {
        const auto& others = nearby[argument].measured;
        for (SampledGradient::Measured& entry : sampled[argument].measured) {
            if (!entry.is_wrong() || !std::isfinite(entry.backward)) continue;
            const auto other = std::ranges::lower_bound(others, entry.element, {}, &Entry::element);
            if (other != others.end() && other->element == entry.element && !other->is_wrong()) entry = *other;
        }
    }
}

}  // namespace

double forward_gap(const Values& narrow, const Values& wide) {
    double gap = 0;
    for (std::size_t k = 0; k < wide.size(); ++k) {
        if (std::isfinite(narrow[k]))
            gap = std::max(gap, Entry{.backward = narrow[k], .expected = wide[k]}.error());
    }
    return gap == 0 ? 0 : gap / largest(wide);
}

std::vector<SampledGradient> compare_dtypes(const Subject& narrow, const Subject& wide, double tolerance,
                                            bool near_kink, Generator& generator) {
    const Point point = narrow.given_point();
    // Seven bits are exact in every dtype.
    const Values upstream = random_upstream(narrow.forward(point).outputs, generator, 7);
    const DTypeComparison comparison(narrow, wide, tolerance, upstream);
    std::vector<SampledGradient> sampled = comparison.at(point, generator);
    // Half precision rounds across kinks that are too far away for the differences to have met them.
    if (!near_kink && comparison.epsilon() <= format_of(DType::Float32).epsilon) return sampled;
    for (int attempt = 0; attempt < most_nearby_points && any_wrong(sampled); ++attempt) {
        Point nearby = point;
        for (const std::size_t argument : narrow.checked()) {
            const double share = std::max(0x1p-10, 8 * comparison.epsilon());
            nearby[argument] = rounded(shaken(point[argument], share, generator), narrow.dtype(argument));
        }
        excuse(sampled, comparison.at(nearby, generator));
    }
    return sampled;
}

}  // namespace tilegrad::detail::checker
