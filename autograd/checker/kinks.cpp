// Along any direction, a subgradient of a convex or concave function gives a slope between those on the two sides.
// Other kinks allow more, and give themselves away: a parallel line next to the point has a slope outside that
// range.
#include "tilegrad/autograd/checker/kinks.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "tilegrad/framework/format.hpp"

namespace tilegrad::detail::checker {
namespace {

constexpr int parallel_lines = 8;
/// What the outputs that are examined one by one may cost, in elements touched, and the calls that each takes.
constexpr double budget = 4e6;
constexpr double calls_per_output = 20;

/// `a + factor * b`, for directions that cover the same arguments in full.
Direction combined(Direction a, double factor, const Direction& b) {
    for (std::size_t part = 0; part < a.parts.size(); ++part) {
        Values& weights = a.parts[part].weights;
        for (std::size_t i = 0; i < weights.size(); ++i) weights[i] += factor * b.parts[part].weights[i];
    }
    return a;
}

/// The direction with `weight(argument, element)` for each finite element.
template <class Weight>
Direction direction_of(const Differences& differences, const Weight& weight) {
    Direction direction;
    for (const std::size_t argument : differences.subject().checked()) {
        Values weights = differences.point()[argument];
        for (std::int64_t i = 0; i < std::ssize(weights); ++i)
            weights[i] = std::isfinite(weights[i]) ? weight(argument, i) : 0;
        direction.parts.push_back({argument, 0, std::move(weights)});
    }
    return direction;
}

Direction along_element(const Differences& differences, std::size_t argument, std::int64_t element) {
    return direction_of(differences, [&](std::size_t a, std::int64_t i) {
        return a == argument && i == element ? differences.unit(a, i, Scaling::Even) : 0;
    });
}

double dot(const Point& gradient, const Direction& direction) {
    double total = 0;
    for (const auto& [argument, first, weights] : direction.parts) {
        for (std::size_t i = 0; i < weights.size(); ++i)
            total += weights[i] == 0 ? 0 : gradient[argument][i] * weights[i];
    }
    return total;
}

/// The range of the slopes of one output on the two sides of the point.
struct Sides {
    double low;
    double high;
    double rounding;
    double error;  ///< Infinite at a jump, and at the edge of the domain.

    /// How far `slope` lies outside.
    double gap(double slope) const { return std::max({low - slope, slope - high, 0.0}); }
};

std::vector<Sides> sides_along(Differences& differences, const Direction& direction, double step) {
    const Values& middle = differences.outputs();
    const double epsilon = format_of(differences.precision().dtype).epsilon;
    std::vector<Sides> all(middle.size(), {infinity, -infinity, 0, 0});
    for (const double side : {-step, step}) {
        const Values near = differences.outputs_at(direction, side);
        const Values far = differences.outputs_at(direction, 2 * side);
        for (std::size_t k = 0; k < all.size(); ++k) {
            const double first = (near[k] - middle[k]) / side;
            const double second = (far[k] - middle[k]) / (2 * side);
            const double rounding = 16 * epsilon * std::max(std::abs(middle[k]), std::abs(far[k])) / step;
            const bool has_slope = std::isfinite(second) && std::abs(first) <= 1.2 * std::abs(second) + rounding;
            all[k] = {std::min(all[k].low, 2 * first - second), std::max(all[k].high, 2 * first - second),
                      std::max(all[k].rounding, rounding),
                      has_slope ? std::max(all[k].error, 4 * std::abs(first - second) + rounding) : infinity};
        }
    }
    return all;
}

/// Whether lines next to the point are steeper or flatter than either side, at any scale. Curvature fades instead.
bool is_irregular(Differences& differences, std::int64_t output, const Direction& direction, Generator& generator) {
    const auto excess = [&, seed = generator.below(1 << 30)](double step) {
        const Sides sides = sides_along(differences, direction, step)[output];
        Generator same(seed);
        double most = 0;
        for (int line = 0; line < parallel_lines; ++line) {
            const Direction aside = direction_of(differences, [&](std::size_t argument, std::int64_t element) {
                return same.weight(differences.precision().weight_bits) *
                       differences.unit(argument, element, Scaling::Even);
            });
            const double middle = differences.outputs_at(aside, step)[output];
            for (const double length : {-2.0, 2.0}) {
                const double end = differences.outputs_at(combined(aside, length, direction), step)[output];
                most = std::max(most, sides.gap((end - middle) / (length * step)) - sides.rounding);
            }
        }
        return most;
    };
    const Precision& precision = differences.precision();
    const double usual = excess(precision.usual_step);
    return usual > 0 && excess(precision.usual_step / precision.step_ratio) > usual / 2;
}

class SubgradientTest {
public:
    SubgradientTest(Differences& differences, const std::vector<Point>& nearby, Generator& generator)
        : differences_(differences), nearby_(nearby), generator_(generator), precision_(differences.precision()) {
        // Ties stay ties if all elements move alike, so their slopes on the two sides agree.
        for (const std::size_t argument : differences.subject().checked()) {
            if (!differences.point()[argument].empty())
                unit_ = std::max(unit_, std::exp2(std::ilogb(differences.typical_value(argument))));
        }
        together_ = direction_of(differences, [&](std::size_t, std::int64_t) { return unit_; });
        sides_together_ = sides_along(differences, together_, precision_.usual_step);
    }

    /// The one of `outputs` that a random sum of them all points to, if that is off when all elements move alike.
    std::optional<std::int64_t> suspect(std::span<const std::int64_t> outputs) const {
        Values weights(sides_together_.size());
        for (const std::int64_t k : outputs) {
            const Sides& sides = sides_together_[k];
            const double doubt = sides.high - sides.low + sides.error + precision_.tolerance * std::abs(sides.high);
            if (doubt > 0 && doubt < infinity) weights[k] = generator_.weight() * unit_ / doubt;
        }
        const auto difference_for = [&](std::span<const std::int64_t> some) {
            Values upstream(weights.size());
            double expected = 0;
            for (const std::int64_t k : some) {
                if (weights[k] == 0) continue;
                upstream[k] = weights[k];
                expected += weights[k] * std::midpoint(sides_together_[k].low, sides_together_[k].high);
            }
            return dot(gradient_at(differences_.point(), upstream), together_) - expected;
        };
        double difference = difference_for(outputs);
        if (!(std::abs(difference) > 2 * unit_ * std::sqrt(static_cast<double>(outputs.size()))))
            return std::nullopt;
        while (outputs.size() > 1) {
            const std::size_t half = outputs.size() / 2;
            const double first = difference_for(outputs.first(half));
            const bool in_second = std::abs(difference - first) > std::abs(first);
            outputs = in_second ? outputs.subspan(half) : outputs.first(half);
            difference = in_second ? difference - first : first;
        }
        return outputs[0];
    }

    std::optional<NonSubgradient> examine(std::int64_t output) {
        Values one_hot(sides_together_.size());
        one_hot[output] = 1;
        const Point row = gradient_at(differences_.point(), one_hot);
        if (auto found =
                judge(output, row, together_, sides_together_[output], unit_, "all elements rise together"))
            return found;

        const auto [argument, element] = strangest_element(row, one_hot);
        if (element < 0) return std::nullopt;
        const Direction alone = along_element(differences_, argument, element);
        if (auto found = judge(output, row, alone, sides_along(differences_, alone, precision_.usual_step)[output],
                               differences_.unit(argument, element, Scaling::Even), "this element rises"))
            return found;

        const Direction uphill = direction_of(differences_, [&](std::size_t a, std::int64_t i) {
            return row[a][i] == 0 ? 0 : std::copysign(unit_, row[a][i]);
        });
        return judge(output, row, uphill, sides_along(differences_, uphill, precision_.usual_step)[output], unit_,
                     "all elements follow the gradient's signs");
    }

private:
    Point gradient_at(const Point& point, const Values& upstream) const {
        const Run run = differences_.subject().backward(point, upstream);
        Point gradient(point.size());
        for (const std::size_t argument : differences_.subject().checked())
            gradient[argument] = run.gradient(argument);
        return gradient;
    }

    /// The entry of `row` that is furthest outside those at the nearby points, or else the largest. Its element is
    /// -1 if the row is that of a nearby point, which is a subgradient.
    std::pair<std::size_t, std::int64_t> strangest_element(const Point& row, const Values& one_hot) const {
        std::vector<Point> others;
        others.reserve(nearby_.size());
        for (const Point& point : nearby_) others.push_back(gradient_at(point, one_hot));
        std::pair<std::size_t, std::int64_t> strangest{0, -1};
        double record = 0;
        Values distances(others.size());
        for (std::size_t argument = 0; argument < row.size(); ++argument) {
            for (std::int64_t i = 0; i < std::ssize(row[argument]); ++i) {
                if (!std::isfinite(differences_.point()[argument][i])) continue;
                const double value = row[argument][i];
                Sides range{infinity, -infinity, 0, 0};
                for (std::size_t other = 0; other < others.size(); ++other) {
                    const double there = others[other][argument][i];
                    range = {std::min(range.low, there), std::max(range.high, there), 0, 0};
                    distances[other] = std::max(distances[other], std::abs(value - there));
                }
                const double strangeness = range.gap(value) + 1e-6 * std::abs(value);
                if (strangeness > record) strangest = {argument, i};
                record = std::max(record, strangeness);
            }
        }
        if (std::ranges::min(distances) == 0) strangest.second = -1;
        return strangest;
    }

    std::optional<NonSubgradient> judge(std::int64_t output, const Point& row, const Direction& direction,
                                        const Sides& sides, double unit, std::string_view move) {
        NonSubgradient found{0, {.output = output, .expected = not_a_number}};
        double terms = 0;
        double largest_term = -1;
        for (const auto& [argument, first, weights] : direction.parts) {
            for (std::int64_t i = 0; i < std::ssize(weights); ++i) {
                if (weights[i] == 0) continue;
                const double term = std::abs(row[argument][i] * weights[i]);
                terms += term;
                if (term <= largest_term) continue;
                largest_term = term;
                found.argument = argument;
                found.entry.element = i;
                found.entry.backward = row[argument][i];
            }
        }
        const double slope = dot(row, direction);
        const double gap = sides.gap(slope);
        const double size = std::max({terms, std::abs(sides.low), std::abs(sides.high)});
        if (!(gap > sides.error + 10 * precision_.tolerance * size)) return std::nullopt;
        // Rounding inside a function looks like a kink at one step, but not at all of them.
        for (const double factor : {precision_.step_ratio, 1 / precision_.step_ratio}) {
            const Sides again = sides_along(differences_, direction, factor * precision_.usual_step)[output];
            if (!(again.gap(slope) > gap / 2)) return std::nullopt;
        }
        if (is_irregular(differences_, output, direction, generator_)) return std::nullopt;
        found.text = fmt::format(
            "when {}, it gives a slope of {:.6g}, but the slopes on the two sides are {:.6g} and {:.6g}", move,
            slope / unit, sides.low / unit + 0.0, sides.high / unit + 0.0);
        return found;
    }

    Differences& differences_;
    const std::vector<Point>& nearby_;
    Generator& generator_;
    const Precision& precision_;
    double unit_ = 0;
    Direction together_;
    std::vector<Sides> sides_together_;
};

}  // namespace

std::vector<bool> kinked_outputs(Differences& differences, Generator& generator) {
    const Precision& precision = differences.precision();
    const auto random = [&](bool rising) {
        return direction_of(differences, [&](std::size_t argument, std::int64_t element) {
            const double weight = generator.weight(precision.weight_bits);
            return (rising ? std::abs(weight) : weight) * differences.unit(argument, element, Scaling::Relative);
        });
    };
    const Direction mixed = random(false);
    // The least of many elements may move only if all of them rise.
    const Direction rising = random(true);
    std::vector<bool> kinked = differences.kinks_along(mixed);
    const std::vector<bool> more = differences.kinks_along(rising);
    // A median is straight along every line through a tie, but its slopes do not add up.
    const Slopes a = differences.at_step(mixed, precision.usual_step);
    const Slopes b = differences.at_step(rising, precision.usual_step);
    const Slopes both = differences.at_step(combined(mixed, 1, rising), precision.usual_step);
    for (std::size_t k = 0; k < kinked.size(); ++k) {
        const double allowed = 4 * (a[k].error + b[k].error + both[k].error) +
                               16 * precision.tolerance * (std::abs(a[k].value) + std::abs(b[k].value));
        kinked[k] = kinked[k] || more[k] || std::abs(a[k].value + b[k].value - both[k].value) > allowed;
    }
    return kinked;
}

bool has_hidden_kink(Differences& differences, std::size_t argument, const Entry& entry, Generator& generator) {
    return is_irregular(differences, entry.output, along_element(differences, argument, entry.element), generator);
}

std::optional<NonSubgradient> find_non_subgradient(Differences& differences, const std::vector<bool>& kinked,
                                                   const std::vector<Point>& nearby, double cost,
                                                   Generator& generator) {
    std::vector<std::int64_t> outputs;
    for (std::int64_t k = 0; k < std::ssize(kinked); ++k) {
        if (kinked[k]) outputs.push_back(k);
    }
    if (outputs.empty()) return std::nullopt;
    SubgradientTest test(differences, nearby, generator);
    const auto affordable = static_cast<std::size_t>(std::clamp(budget / (calls_per_output * cost), 3.0, 64.0));
    if (outputs.size() > affordable) {
        std::vector<std::int64_t> some;
        if (const auto suspect = test.suspect(outputs)) some.push_back(*suspect);
        for (std::size_t i = 0; i < affordable; ++i)
            some.push_back(outputs[i * (outputs.size() - 1) / (affordable - 1)]);
        outputs = std::move(some);
    }
    for (const std::int64_t output : outputs) {
        if (auto found = test.examine(output)) return found;
    }
    return std::nullopt;
}

}  // namespace tilegrad::detail::checker
