#include "tilegrad/autograd/checker/differences.hpp"

#include <algorithm>
#include <cmath>

namespace tilegrad::detail::checker {
namespace {

/// No function is expected to lose more than this many units in the last place of its largest output.
constexpr double worst_rounding = 1000;

double power_of_two_above(double value) { return std::ldexp(1.0, std::ilogb(value) + 1); }

}  // namespace

/// What five points tell of one output. All but `curvature` are in the units of the slope.
struct Differences::Sample {
    double slope = not_a_number;
    double roughness = infinity;  ///< From the third and fourth differences.
    double rounding = 0;          ///< From the last place of the outputs.
    double curvature = 0;
    bool kinked = false;  ///< It is rough, though straight on one side.

    double error() const { return roughness + rounding; }
    bool is_straight() const { return roughness <= 4 * rounding; }
};

/// The state of one output, as the steps get finer.
class Differences::Search {
public:
    /// Weighs the sample of the next finer step against the best so far. Roughness up to `stair_height` may be
    /// rounding.
    void add(const Sample& sample, double step, double stair_height) {
        // Five points can line up by chance, so a slope is no better than its agreement with the one before.
        const double drift = std::isnan(previous_) ? 0 : std::abs(sample.slope - previous_);
        previous_ = sample.slope;
        if (std::isnan(sample.slope)) return;
        const double error = std::max(sample.error(), drift);

        if (best.step > 0) {
            // Noise that a fine step shows was there at the coarse one too.
            best.error = std::max(best.error, sample.roughness * step / best.step);
            const double gap = std::abs(sample.slope - best.value);
            const bool contradicted =
                gap > 2 * (best.error + sample.error()) && best.error < std::abs(best.value) / 4;
            const double height = best.error * best.step;
            const bool smooth = sample.is_straight() || sample.roughness * step < 1e-4 * height;
            const bool on_tread = smooth && (got_noisier_ || contradicted);
            if (on_tread && height <= stair_height && std::isinf(best.across_stairs.error)) {
                // A tread this wide implies stairs about this high, even if the samples before it happened to line
                // up.
                const double implied_height = 16 * gap * step;
                best.across_stairs = {best.value, std::max(height, implied_height) / best.step};
            }
            if (!smooth && sample.roughness > 2 * best.error) got_noisier_ = true;
            if (error >= best.error && gap <= 2 * (best.error + error)) return;
        }
        best = {{sample.slope, error}, sample.curvature, step, best.across_stairs};
        got_noisier_ = false;
    }

    Slope best;

private:
    double previous_ = not_a_number;
    bool got_noisier_ = false;
};

Differences::Differences(const Subject& subject, Point point, const Precision& precision, double fixed_step)
    : subject_(subject),
      point_(std::move(point)),
      precision_(precision),
      fixed_step_(fixed_step),
      outputs_(subject.forward(point_).outputs),
      largest_output_(largest(outputs_)),
      typical_(point_.size()) {
    for (const std::size_t argument : subject.checked()) typical_[argument] = typical(point_[argument]);
}

double Differences::unit(std::size_t argument, std::int64_t element, Scaling scaling) const {
    const double size = std::abs(point_[argument][element]);
    if (!std::isfinite(size)) return 0;
    if (fixed_step_ > 0) return fixed_step_ / precision_.usual_step;
    return power_of_two_above(scaling == Scaling::Relative && size > 0 ? size
                                                                       : std::max(size, typical_[argument])) /
           2;
}

Direction Differences::random_direction(std::size_t argument, Scaling scaling, Generator& generator) const {
    Values weights = generator.weights(std::ssize(point_[argument]), precision_.weight_bits);
    for (std::int64_t i = 0; i < std::ssize(weights); ++i) weights[i] *= unit(argument, i, scaling);
    return {{{argument, 0, std::move(weights)}}};
}

Values Differences::outputs_at(const Direction& direction, double step) {
    std::vector<Values> earlier;
    for (const auto& [argument, first, weights] : direction.parts) {
        double* values = point_[argument].data() + first;
        earlier.emplace_back(values, values + weights.size());
        for (std::size_t i = 0; i < weights.size(); ++i) values[i] += step * weights[i];
    }
    Values outputs;
    try {
        outputs = subject_.forward(point_).outputs;
    } catch (const std::exception&) {
        // The step left the function's domain; a finer one may not.
        outputs.assign(outputs_.size(), not_a_number);
    }
    for (std::size_t i = 0; i < earlier.size(); ++i) {
        std::ranges::copy(earlier[i], point_[direction.parts[i].argument].begin() + direction.parts[i].first);
    }
    return outputs;
}

double Differences::off_grid(double step) const {
    // As many bits as leave the sum of a value and a step exact.
    const int bits = std::min(std::ilogb(step / precision_.fine_step) + 4 - precision_.weight_bits, 24);
    if (fixed_step_ > 0 || bits < 2) return step;
    return step * (0.5 + std::abs(Generator(std::ilogb(step)).weight(bits)));
}

Differences::Samples Differences::sample(const Direction& direction, double nominal_step) {
    const double step = off_grid(nominal_step);
    const Values far_left = outputs_at(direction, -2 * step);
    const Values near_left = outputs_at(direction, -step);
    const Values near_right = outputs_at(direction, step);
    const Values far_right = outputs_at(direction, 2 * step);
    const Format format = format_of(precision_.dtype);
    const double noise = worst_rounding * format.epsilon * largest_output_;
    const double straight = std::min(0.02, 128 * precision_.usual_step);
    const double per_step = 1 / step;
    Samples samples(outputs_.size());
    for (std::size_t k = 0; k < samples.size(); ++k) {
        const double middle = outputs_[k];
        const double a = far_left[k] - middle;
        const double b = near_left[k] - middle;
        const double c = near_right[k] - middle;
        const double d = far_right[k] - middle;
        const double bend = std::abs((d - a) / 2 - (c - b)) + std::abs(a + d - 4 * (b + c)) / 3;
        if (!std::isfinite(bend)) continue;
        const double size = std::abs(middle) + std::max(std::abs(a), std::abs(d));
        samples[k] = {
            .slope = (8 * (c - b) - (d - a)) / 12 * per_step,
            .roughness = bend * per_step,
            .rounding = (format.epsilon * size + format.smallest) * per_step,
            .curvature = (b + c) * per_step * per_step,
            .kinked = bend > noise && std::min(std::abs(a - 2 * b), std::abs(d - 2 * c)) < straight * bend,
        };
    }
    if (nominal_step == precision_.usual_step)
        saw_kink_ = saw_kink_ || std::ranges::any_of(samples, &Sample::kinked);
    return samples;
}

Slopes Differences::at_step(const Direction& direction, double step) {
    const Samples samples = sample(direction, step);
    Slopes slopes(samples.size());
    for (std::size_t k = 0; k < samples.size(); ++k) {
        const Sample& found = samples[k];
        if (!std::isnan(found.slope)) slopes[k] = {{found.slope, found.error()}, found.curvature, step};
    }
    return slopes;
}

/// `featureless` tells whether every output was straight at the first step.
Slopes Differences::search_from(const Direction& direction, double first_step, bool& featureless) {
    // Rounding to float32, or of an intermediate value near 1.
    const double stair_height = std::max(1e-6 * largest_output_, 1e-14);
    std::vector<Search> searches(outputs_.size());
    bool finished = false;
    double step = first_step;
    while (!finished && step >= precision_.fine_step * direction.fineness) {
        const Samples samples = sample(direction, step);
        if (step == first_step) featureless = std::ranges::all_of(samples, &Sample::is_straight);
        finished = step <= precision_.usual_step;
        for (std::size_t k = 0; k < samples.size(); ++k) {
            searches[k].add(samples[k], step, stair_height);
            const Slope& best = searches[k].best;
            const bool can_improve =
                best.error > std::max(precision_.sharp * std::abs(best.value), samples[k].rounding);
            if (can_improve && std::isfinite(outputs_[k])) finished = false;
        }
        step /= precision_.step_ratio;
    }
    Slopes slopes;
    slopes.reserve(searches.size());
    for (const Search& search : searches) slopes.push_back(search.best);
    return slopes;
}

Slopes Differences::searched(const Direction& direction) {
    if (fixed_step_ > 0) return at_step(direction, precision_.usual_step);
    // Tiny values need not mean tiny features: exp(x) at 1e-9 wants the steps that it wants at 1.
    double longest = 0;
    for (const Direction::Part& part : direction.parts) longest = std::max(longest, largest(part.weights));
    double first_step = precision_.coarse_step;
    const double ratio = precision_.step_ratio;
    while (first_step * ratio * longest <= precision_.coarse_step && first_step < 0x1p60) first_step *= ratio;

    bool featureless = false;
    Slopes slopes = search_from(direction, first_step, featureless);
    const bool any_sharp = std::ranges::any_of(
        slopes, [&](const Slope& slope) { return slope.error < precision_.sharp * std::abs(slope.value); });
    if (any_sharp || !featureless || largest_output_ == 0) return slopes;
    // The changes drown in the rounding of large values, as those of 1e6 + 1e-9 * x do.
    const Slopes from_afar = search_from(direction, first_step * std::pow(ratio, 6), featureless);
    for (std::size_t k = 0; k < slopes.size(); ++k) {
        const bool agrees = std::abs(from_afar[k].value - slopes[k].value) <= 2 * slopes[k].error;
        if (agrees && from_afar[k].error < slopes[k].error) slopes[k] = from_afar[k];
    }
    return slopes;
}

Slopes Differences::column(std::size_t argument, std::int64_t element, bool search) {
    const double weight = unit(argument, element, Scaling::Even);
    const double fineness = std::max(unit(argument, element, Scaling::Relative) / weight, 0x1p-80);
    const Direction direction{{{argument, element, {weight}}}, fineness};
    Slopes slopes = search ? searched(direction) : at_step(direction, precision_.usual_step);
    for (Slope& slope : slopes) {
        slope.value /= weight;
        slope.error /= weight;
        slope.curvature /= weight * weight;
        slope.across_stairs = {slope.across_stairs.value / weight, slope.across_stairs.error / weight};
    }
    return slopes;
}

bool Differences::is_resolved(const Slope& slope) const {
    // A slope that is zero, or is so but for rounding, is known well enough.
    if (slope.value == 0 && slope.curvature == 0 && slope.step > 0) return true;
    const double noise = worst_rounding * format_of(precision_.dtype).epsilon * std::max(largest_output_, 1.0);
    const double usual = precision_.usual_step;
    const double step = fixed_step_ > 0 ? usual : std::sqrt(usual * precision_.coarse_step);
    return slope.error <= std::max(std::max(0.01, 8 * precision_.sharp) * std::abs(slope.value), noise / step);
}

bool Differences::is_resolved(const Slope& slope, std::size_t argument, std::int64_t element) const {
    const double scale = unit(argument, element, Scaling::Even);
    return is_resolved({{slope.value * scale, slope.error * scale}, slope.curvature, slope.step});
}

bool Differences::is_on_kink(Generator& generator) {
    // All arguments move at once, since a tie of three can look smooth along each axis.
    Direction direction;
    for (const std::size_t argument : subject_.checked()) {
        direction.parts.push_back(random_direction(argument, Scaling::Relative, generator).parts[0]);
    }
    const std::vector<bool> kinks = kinks_along(direction);
    return std::ranges::find(kinks, true) != kinks.end();
}

std::vector<bool> Differences::kinks_along(const Direction& direction) {
    const Samples usual = sample(direction, precision_.usual_step);
    std::vector<bool> kinks(usual.size());
    Samples fine;
    for (std::size_t k = 0; k < usual.size(); ++k) {
        const bool is_suspect = usual[k].kinked || (std::isnan(usual[k].slope) && std::isfinite(outputs_[k]));
        if (!is_suspect) continue;
        if (fine.empty()) fine = sample(direction, precision_.usual_step / std::pow(precision_.step_ratio, 2));
        kinks[k] = fine[k].roughness >= usual[k].roughness / 2;
    }
    return kinks;
}

}  // namespace tilegrad::detail::checker
