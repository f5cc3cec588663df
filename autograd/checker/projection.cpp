// For a direction u and an upstream gradient v, the backward pass gives (Jᵀv)·u and differences give v·(Ju). If the
// two disagree, halving v finds the output, and halving u the element.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "tilegrad/autograd/checker/comparison.hpp"

namespace tilegrad::detail::checker {
namespace {

/// How many outputs are cleared one by one before a projection's difference is put down to noise.
constexpr int most_suspects = 3;

double dot(const Values& gradient, const Values& weights) {
    double total = 0;
    for (std::size_t i = 0; i < weights.size(); ++i) {
        if (weights[i] != 0) total += gradient[i] * weights[i];
    }
    return total;
}

/// One direction, its slopes, and an upstream gradient to go with them.
class Projection {
public:
    Projection(Differences& differences, const Judge& judge, std::size_t argument, Scaling scaling,
               Generator& generator)
        : differences_(differences),
          judge_(judge),
          argument_(argument),
          direction_(differences.random_direction(argument, scaling, generator)),
          slopes_(differences.searched(direction_)) {
        for (Slope& slope : slopes_) static_cast<Estimate&>(slope) = slope.likeliest();
        choose_upstream(generator);
    }

    const Slopes& slopes() const { return slopes_; }

    /// Judges the entries that differ most. Returns whether one output's slope is plainly wrong, whatever its
    /// entries say: in float32, each of many small ones may be too blurred to show it.
    bool examine(Finding& finding) {
        bool plainly_wrong = false;
        for (int round = 0; round < most_suspects && limit_ > 0 && !finding.wrong; ++round) {
            const double difference = difference_for({0, std::ssize(upstream_)});
            const bool suspicious = !(std::abs(difference) <= limit_);
            if (!suspicious && finding.worst) break;

            const std::int64_t output = worst_output(difference);
            Values one_hot(upstream_.size());
            one_hot[output] = 1;
            const Values row = gradient_for(one_hot);
            const std::int64_t element = suspicious ? worst_element(output, row) : steepest_element(row);
            const Slopes column = differences_.column(argument_, element, true);
            finding.consider(judge_.entry(element, output, row[element], column[output]));
            if (!suspicious) break;
            plainly_wrong = plainly_wrong || is_plainly_wrong(output, row);
            upstream_[output] = 0;
        }
        return plainly_wrong;
    }

private:
    struct Outputs {
        std::int64_t begin;
        std::int64_t end;
    };

    const Values& weights() const { return direction_.parts[0].weights; }
    Values gradient_for(const Values& upstream) const {
        return differences_.subject().backward(differences_.point(), upstream).gradient(argument_);
    }

    /// Weighs each output by the inverse of its error, so that neither large nor rough ones drown the others.
    void choose_upstream(Generator& generator) {
        const Precision& precision = differences_.precision();
        const double root = std::sqrt(static_cast<double>(slopes_.size()));
        const double floor = judge_.floor() * typical(weights());
        Values doubts;
        doubts.reserve(slopes_.size());
        for (const Slope& slope : slopes_) {
            doubts.push_back(slope.error + precision.tolerance * std::abs(slope.value) / root + floor);
        }
        const double least = std::ranges::min(doubts);
        upstream_ = generator.weights(std::ssize(slopes_));
        if (std::isinf(least)) return;
        for (std::size_t k = 0; k < doubts.size(); ++k) upstream_[k] *= least / doubts[k];
        upstream_ = rounded(upstream_, precision.dtype);
        limit_ = least * root / 2;
    }

    double difference_for(Outputs outputs) const {
        Values upstream(upstream_.size());
        double expected = 0;
        for (std::int64_t k = outputs.begin; k < outputs.end; ++k) {
            upstream[k] = upstream_[k];
            expected += upstream[k] * slopes_[k].value;
        }
        return dot(gradient_for(upstream), weights()) - expected;
    }

    std::int64_t worst_output(double difference) const {
        Outputs left{0, std::ssize(upstream_)};
        const auto has_weight = [&](std::int64_t begin, std::int64_t end) {
            return std::any_of(upstream_.begin() + begin, upstream_.begin() + end, [](double v) { return v != 0; });
        };
        while (left.end - left.begin > 1) {
            const std::int64_t middle = std::midpoint(left.begin, left.end);
            const double first = difference_for({left.begin, middle});
            const bool in_second = has_weight(middle, left.end) && (!has_weight(left.begin, middle) ||
                                                                    std::abs(difference - first) > std::abs(first));
            left = in_second ? Outputs{middle, left.end} : Outputs{left.begin, middle};
            difference = in_second ? difference - first : first;
        }
        return left.begin;
    }

    std::int64_t steepest_element(const Values& row) const {
        std::int64_t steepest = 0;
        double height = -1;
        for (std::int64_t i = 0; i < std::ssize(row); ++i) {
            if (weights()[i] == 0 || std::abs(row[i] * weights()[i]) <= height) continue;
            steepest = i;
            height = std::abs(row[i] * weights()[i]);
        }
        return steepest;
    }

    /// The difference in one output if only `elements` move, to within `accuracy` if a step allows that.
    double difference_along(std::span<const std::int64_t> elements, std::int64_t output, const Values& row,
                            double accuracy) {
        Direction part{{{argument_, 0, Values(row.size())}}};
        for (const std::int64_t i : elements) part.parts[0].weights[i] = weights()[i];
        Slope best;
        double step = slopes_[output].step;
        for (int attempt = 0; attempt < 3 && step > 0 && best.error > accuracy; ++attempt) {
            const Slope slope = differences_.at_step(part, step)[output];
            if (slope.error < best.error) best = slope;
            step /= differences_.precision().step_ratio;
        }
        return dot(row, part.parts[0].weights) - best.value;
    }

    std::int64_t worst_element(std::int64_t output, const Values& row) {
        std::vector<std::int64_t> all;
        for (std::int64_t i = 0; i < std::ssize(row); ++i) {
            if (weights()[i] != 0) all.push_back(i);
        }
        // Most rows are sparse, so the first cut sets apart the few elements that the rule names.
        auto cut =
            std::ranges::stable_partition(all, [&](std::int64_t i) { return row[i] != 0; }).begin() - all.begin();
        std::span<const std::int64_t> left = all;
        double difference = dot(row, weights()) - slopes_[output].value;
        while (left.size() > 1) {
            if (cut == 0 || cut == std::ssize(left)) cut = std::ssize(left) / 2;
            const double first = difference_along(left.first(cut), output, row, std::abs(difference) / 4);
            const bool in_second = std::abs(difference - first) > std::abs(first);
            left = in_second ? left.subspan(cut) : left.first(cut);
            difference = in_second ? difference - first : first;
            cut = 0;
        }
        return left[0];
    }

    bool is_plainly_wrong(std::int64_t output, const Values& row) const {
        const Slope& slope = slopes_[output];
        if (differences_.precision().dtype == DType::Float64 || std::isfinite(slope.across_stairs.error))
            return false;
        Values terms(row.size());
        for (std::size_t i = 0; i < row.size(); ++i) terms[i] = row[i] * weights()[i];
        const double root = std::sqrt(static_cast<double>(row.size()));
        const double spread = root * root_mean_square(terms);
        const double allowed = 8 * slope.error + 8 * differences_.precision().tolerance * spread +
                               root * judge_.floor() * largest(weights());
        return std::abs(dot(row, weights()) - slope.value) >
               allowed + std::min(std::abs(slope.value), 16 * slope.error);
    }

    Differences& differences_;
    const Judge& judge_;
    std::size_t argument_;
    Direction direction_;
    Slopes slopes_;
    Values upstream_;
    double limit_ = 0;  ///< The difference that the slopes' errors explain; 0 if there are no slopes.
};

}  // namespace

Finding compare_projections(Differences& differences, std::size_t argument, Generator& generator) {
    const Values& outputs = differences.outputs();
    const Values& values = differences.point()[argument];
    if (std::ranges::none_of(values, [](double value) { return std::isfinite(value); })) return {.blind = 1};
    const Run run = differences.subject().backward(differences.point(), random_upstream(outputs, generator));
    const Judge judge(differences, argument, largest(run.gradient(argument)));

    Finding finding;
    std::vector<bool> resolved(outputs.size());
    bool always_plainly_wrong = true;
    for (const Scaling scaling : {Scaling::Even, Scaling::Relative}) {
        Projection projection(differences, judge, argument, scaling, generator);
        always_plainly_wrong = projection.examine(finding) && always_plainly_wrong;
        if (finding.wrong) return finding;
        for (std::size_t k = 0; k < outputs.size(); ++k) {
            if (differences.is_resolved(projection.slopes()[k])) resolved[k] = true;
        }
    }
    finding.wrong = always_plainly_wrong;
    const auto finite = std::ranges::count_if(outputs, [](double value) { return std::isfinite(value); });
    finding.blind = 1 - static_cast<double>(std::ranges::count(resolved, true)) / static_cast<double>(finite);
    return finding;
}

}  // namespace tilegrad::detail::checker
