#include "tilegrad/autograd/checker/comparison.hpp"

#include <algorithm>
#include <cmath>

namespace tilegrad::detail::checker {
namespace {

/// The Jacobian of one argument as the backward pass has it: a row per output.
using Rows = std::vector<Values>;

/// Whether the usual step settles every entry of a column, so that no search is needed.
bool is_settled(const Judge& judge, const Rows& rows, std::int64_t element, const Slopes& slopes, double tolerance,
                double steepest) {
    for (std::int64_t k = 0; k < std::ssize(rows); ++k) {
        if (rows[k].empty()) continue;
        const double backward = rows[k][element];
        if (!(slopes[k].error <= tolerance * (backward != 0 ? std::abs(backward) : 0.01 * steepest))) return false;
        const bool both_zero = backward == 0 && slopes[k].value == 0;
        if (!both_zero && judge.entry(element, k, backward, slopes[k]).is_wrong()) return false;
    }
    return true;
}

/// `mixed` is the gradient for the upstream gradient `weights`.
Finding compare_jacobian(Differences& differences, std::size_t argument, const Rows& rows, const Values& weights,
                         const Values& mixed) {
    double steepest = 0;
    for (const Values& row : rows) steepest = std::max(steepest, largest(row));
    const Judge judge(differences, argument, steepest);
    const Values& values = differences.point()[argument];
    Finding finding;
    std::int64_t measured = 0;
    std::int64_t blind = 0;
    for (std::int64_t element = 0; element < std::ssize(values); ++element) {
        if (!std::isfinite(values[element])) continue;
        Slopes slopes = differences.column(argument, element, false);
        const bool settled = is_settled(judge, rows, element, slopes, differences.precision().tolerance, steepest);
        if (!settled) slopes = differences.column(argument, element, true);

        bool resolved = true;
        Entry sum{.element = element, .backward = mixed[element]};
        for (std::int64_t k = 0; k < std::ssize(rows); ++k) {
            if (rows[k].empty()) continue;
            const Entry entry = judge.entry(element, k, rows[k][element], slopes[k]);
            sum.expected += weights[k] * entry.backward;
            sum.tolerance += std::abs(weights[k]) * entry.tolerance;

            finding.consider(entry);
            resolved = resolved && (settled || differences.is_resolved(slopes[k], argument, element));
        }
        ++measured;
        if (!resolved) ++blind;
        if (sum.is_wrong()) finding.additive = false;
    }
    finding.blind = measured == 0 ? 1 : static_cast<double>(blind) / static_cast<double>(measured);
    return finding;
}

}  // namespace

double Entry::error() const {
    const double size = std::abs(backward - expected);
    return std::isnan(size) ? infinity : size;
}

bool Entry::is_worse_than(const Entry& other) const {
    if (is_wrong() != other.is_wrong()) return is_wrong();
    if (is_wrong()) return error() > other.error();
    const double share = error() / tolerance;
    const double other_share = other.error() / other.tolerance;
    return share != other_share ? share > other_share : std::abs(expected) > std::abs(other.expected);
}

void Finding::consider(const Entry& entry) {
    if (!worst || entry.is_worse_than(*worst)) worst = entry;
    wrong = wrong || entry.is_wrong();
}

Judge::Judge(Differences& differences, std::size_t argument, double steepest)
    : differences_(differences), argument_(argument), steepest_(steepest) {
    // Where a function is flat to the last bit, as gelu is at -9, a right rule may still give a trace of a slope.
    const double size = differences.largest_output();
    const double trace = 1e-12 * (size == 0 ? 1 : std::min(steepest, 1.0));
    // So may terms that cancel, and then `steepest` is no guide: the values are.
    const double cancelled = 4e-14 * std::min(size / differences.typical_value(argument), 16.0);
    const Precision& precision = differences.precision();
    const double rounding = precision.rule_epsilon > format_of(DType::Float64).epsilon ? precision.rule_epsilon : 0;
    floor_ = trace + cancelled + 4 * rounding * steepest + format_of(precision.dtype).smallest;
}

Entry Judge::entry(std::int64_t element, std::int64_t output, double backward, const Slope& slope) const {
    // Where a slope passes through zero, a constant with float32's digits in the rule is a large relative error.
    const double nearby_slope = std::abs(slope.curvature * differences_.point()[argument_][element]);
    const double slack = floor_ + 1e-7 * std::min(nearby_slope, steepest_);
    const auto against = [&](const Estimate& estimate) {
        const double size = std::abs(estimate.value);
        // A value within a few errors of zero may be nothing but noise that happened to look smooth.
        const double noise = size < 16 * estimate.error ? size : 0;
        const double tolerance = 2 * estimate.error + noise + differences_.precision().tolerance * size + slack;
        return Entry{element, output, backward, estimate.value, tolerance};
    };
    const Entry finest = against(slope);
    if (!finest.is_wrong() || std::isinf(slope.across_stairs.error)) return finest;
    return against(slope.across_stairs);
}

Values random_upstream(const Values& outputs, Generator& generator, int bits) {
    Values upstream = generator.weights(std::ssize(outputs), bits);
    for (std::size_t k = 0; k < outputs.size(); ++k) {
        if (!std::isfinite(outputs[k])) upstream[k] = 0;
    }
    return upstream;
}

std::vector<Finding> compare_jacobians(Differences& differences, const std::vector<std::size_t>& arguments,
                                       Generator& generator) {
    if (arguments.empty()) return {};
    const Subject& subject = differences.subject();
    const Values& outputs = differences.outputs();
    std::vector<Rows> jacobians(arguments.size(), Rows(outputs.size()));
    Values one_hot(outputs.size());
    for (std::size_t k = 0; k < outputs.size(); ++k) {
        if (!std::isfinite(outputs[k])) continue;
        one_hot[k] = 1;
        const Run run = subject.backward(differences.point(), one_hot);
        one_hot[k] = 0;
        for (std::size_t i = 0; i < arguments.size(); ++i) jacobians[i][k] = run.gradient(arguments[i]);
    }
    const Values weights = random_upstream(outputs, generator, 7);
    const Run mixed = subject.backward(differences.point(), weights);
    std::vector<Finding> findings;
    findings.reserve(arguments.size());
    for (std::size_t i = 0; i < arguments.size(); ++i) {
        findings.push_back(
            compare_jacobian(differences, arguments[i], jacobians[i], weights, mixed.gradient(arguments[i])));
    }
    return findings;
}

}  // namespace tilegrad::detail::checker
