#include "tilegrad/autograd/checker/examination.hpp"

#include <algorithm>
#include <cmath>

#include "tilegrad/autograd/checker/kinks.hpp"
#include "tilegrad/autograd/checker/narrow.hpp"
#include "tilegrad/autograd/checker/sanity_checks.hpp"
#include "tilegrad/framework/format.hpp"

namespace tilegrad::detail::checker {
namespace {

/// What a full Jacobian, and the sampling of a wrong gradient, may cost, in elements touched.
constexpr double jacobian_budget = 4e6;
constexpr double sampling_budget = 2e7;
/// Up to this many calls, the Jacobian is the cheaper way whatever a call costs.
constexpr double few_calls = 100;
/// Up to this cost of a call, a wrong entry away from any visible kink is tried for a hidden one.
constexpr double hidden_kink_cost = 1e5;
/// How many outputs with hidden kinks are left out before the others are given up.
constexpr int most_hidden_kinks = 4;

/// Two points on opposite sides of `point`, off its kinks and ties. If both are outside the function's domain,
/// those of two that move every element the same way, towards zero or away from it, which are inside.
std::vector<Point> nearby_points(const Subject& subject, const Point& point, double nudge, Generator& generator) {
    const Values outputs = subject.forward(point).outputs;
    const auto in_domain = [&](const Point& moved) {
        try {
            return std::ranges::equal(outputs, subject.forward(moved).outputs,
                                      [](double a, double b) { return std::isfinite(b) || !std::isfinite(a); });
        } catch (const std::exception&) {
            return false;
        }
    };
    std::vector<Point> points;
    for (const bool same_way : {false, true}) {
        Point sides[2] = {point, point};
        for (const std::size_t argument : subject.checked()) {
            const double usual = typical(point[argument]);
            for (std::size_t i = 0; i < point[argument].size(); ++i) {
                const double value = point[argument][i];
                if (!std::isfinite(value)) continue;
                const double weight = same_way ? std::abs(generator.weight()) : generator.weight();
                const double shift = nudge * weight * (value != 0 ? value : -usual);
                sides[0][argument][i] += shift;
                sides[1][argument][i] -= shift;
            }
            for (Point& side : sides) side[argument] = rounded(side[argument], subject.dtype(argument));
        }
        std::ranges::copy_if(sides, std::back_inserter(points), in_domain);
        if (!points.empty()) break;
    }
    return points;
}

/// The check of `given`, with the differences taken on `wide`, which may be the same.
class Examination {
public:
    Examination(const Subject& given, const Subject& wide, const GradCheckOptions& options, Demand demand,
                Generator& generator)
        : given_(given),
          wide_(wide),
          options_(options),
          demand_(demand),
          generator_(generator),
          point_(given.given_point()) {
        for (const std::size_t argument : given.checked()) {
            const Tensor& tensor = given.arguments()[argument].given;
            report_.inputs.push_back({given.arguments()[argument].name, tensor.shape(), tensor.dtype()});
        }
        report_.precision = wide.narrowest();
    }

    GradReport run() && {
        try {
            if (behaves() && has_work()) check_values();
        } catch (const std::exception& error) {
            report_.problems.push_back(
                {GradFault::BackwardFailed, fmt::format("the backward pass threw: {}", error.what())});
        }
        // A problem that belongs to no input leaves them all unverified.
        if (!report_.passed() && std::ranges::all_of(report_.inputs, &InputReport::passed)) {
            for (InputReport& input : report_.inputs) input.passed = false;
        }
        return std::move(report_);
    }

private:
    InputReport& report_for(std::size_t argument) {
        const auto checked = given_.checked();
        return report_.inputs[std::ranges::find(checked, argument) - checked.begin()];
    }

    void fail(std::size_t argument, GradFault fault, std::string text) {
        report_for(argument).passed = false;
        report_.problems.push_back({fault, std::move(text)});
    }

    /// Reports the violation, if there is one.
    bool found(std::optional<Violation> violation) {
        if (!violation) return false;
        report_.problems.push_back(std::move(violation->problem));
        if (violation->argument && given_.arguments()[*violation->argument].checked) {
            report_for(*violation->argument).passed = false;
            report_for(*violation->argument).worst = violation->element;
        }
        return true;
    }

    bool behaves() {
        for (const Subject* subject : {&given_, &wide_}) {
            if (found(check_forward(*subject, point_, options_))) return false;
            if (found(check_backward(*subject, point_, options_, generator_))) return false;
            if (&given_ == &wide_) break;
        }
        return true;
    }

    bool has_work() {
        const auto is_floating_output = [](const Tensor& y) { return y.defined() && is_floating(y.dtype()); };
        const Values outputs = wide_.forward(point_).outputs;
        const auto infinite = std::ranges::count_if(outputs, [](double value) { return std::isinf(value); });
        if (std::ranges::none_of(given_.outputs(), is_floating_output)) {
            report_.problems.push_back(
                {GradFault::Unverified, "no output is floating, so there is nothing to check"});
        } else if (outputs.empty()) {
            report_.notes.emplace_back("the outputs have no elements, so only the gradients' shapes were checked");
        } else if (infinite == std::ssize(outputs)) {
            report_.problems.push_back({GradFault::NotFinite, "every output is infinite"});
        } else {
            if (infinite > 0) report_.notes.push_back(fmt::format("{} infinite outputs were left out", infinite));
            return true;
        }
        return false;
    }

    void check_values() {
        profile_ = profile_of(wide_, point_, generator_);
        if (options_.tolerance > 0) profile_.precision.tolerance = options_.tolerance;
        report_.precision = profile_.precision.dtype;
        if (report_.precision != DType::Float64) {
            report_.notes.push_back(fmt::format("the function computes in {} only, so the check is less sharp",
                                                to_string(report_.precision)));
        }
        found(check_gradients(wide_, point_, profile_.precision, options_, generator_));
        if (report_.has(GradFault::NotFinite)) return;
        check_against_differences();
        if (report_.passed() && &given_ != &wide_) check_given_dtype();
    }

    void check_against_differences() {
        Differences here(wide_, point_, profile_.precision, options_.step);
        bool on_kink = demand_ == Demand::Nearby || here.is_on_kink(generator_);
        std::vector<Finding> findings;
        if (!on_kink) {
            findings = compare(here);
            on_kink = profile_.cost <= hidden_kink_cost && hidden_kink(here, findings).has_value();
        }
        const bool settled =
            !on_kink && (std::ranges::any_of(findings, &Finding::wrong) ||
                         std::ranges::all_of(findings, [](const Finding& f) { return f.blind == 0; }));
        report_.kink = on_kink || here.saw_kink();
        const auto nearby =
            settled ? std::vector<Point>() : nearby_points(wide_, point_, profile_.precision.nudge, generator_);
        if (nearby.empty()) {
            if (report_.kink && !on_kink) {
                report_.notes.emplace_back("a kink or tie lies next to the inputs; finer steps stayed clear of it");
            }
            conclude(here, on_kink ? compare(here) : findings);
            return;
        }
        if (report_.kink) {
            report_.notes.emplace_back(
                "the inputs lie on a kink or tie, where there is no one derivative; checked at "
                "nearby smooth points too");
        }
        for (const Point& point : nearby) {
            Differences there(wide_, point, profile_.precision, options_.step);
            conclude(there, compare(there));
            if (!report_.passed()) return;
        }
        if (on_kink && demand_ != Demand::Nearby) check_on_kink(here, nearby);
    }

    /// The output of a wrong entry that is none, because that output has a kink after all.
    std::optional<std::int64_t> hidden_kink(Differences& here, const std::vector<Finding>& findings) {
        for (const std::size_t argument : wide_.checked()) {
            const Finding& finding = findings[argument];
            if (finding.wrong && has_hidden_kink(here, argument, *finding.worst, generator_))
                return finding.worst->output;
        }
        return std::nullopt;
    }

    /// A kink excuses only its own outputs, and those only from having one derivative.
    void check_on_kink(Differences& here, const std::vector<Point>& nearby) {
        const std::vector<bool> kinked = kinked_outputs(here, generator_);
        if (demand_ == Demand::Subgradients) {
            if (const auto found = find_non_subgradient(here, kinked, nearby, profile_.cost, generator_)) {
                const GradElement element = element_of(wide_, found->argument, found->entry);
                report_for(found->argument).worst = element;
                return fail(found->argument, GradFault::WrongValue,
                            fmt::format("on the kink, the gradient of output {} at {} is no subgradient: {}",
                                        element.output, bracketed(element.output_index), found->text));
            }
        }
        for (std::size_t k = 0; k < kinked.size(); ++k) {
            if (kinked[k]) here.leave_out(k);
        }
        for (int round = 0; round < most_hidden_kinks; ++round) {
            if (std::ranges::none_of(here.outputs(), [](double value) { return std::isfinite(value); })) return;
            std::vector<Finding> findings = compare(here);
            if (const auto output = hidden_kink(here, findings)) {
                here.leave_out(*output);
                continue;
            }
            // The nearby points have settled the rest.
            for (Finding& finding : findings) finding = finding.wrong ? finding : Finding();
            return conclude(here, findings);
        }
    }

    bool gets_full_jacobian(std::size_t argument) const {
        const auto elements = static_cast<double>(point_[argument].size());
        const double calls = 4 * elements + 2 * static_cast<double>(wide_.output_size());
        return options_.full_jacobian.value_or(calls <= few_calls || calls * profile_.cost <= jacobian_budget);
    }

    /// One finding per argument.
    std::vector<Finding> compare(Differences& differences) {
        std::vector<Finding> findings(point_.size());
        std::vector<std::size_t> small;
        for (const std::size_t argument : wide_.checked()) {
            if (point_[argument].empty()) continue;
            report_for(argument).full_jacobian = gets_full_jacobian(argument);
            if (report_for(argument).full_jacobian) {
                small.push_back(argument);
            } else {
                findings[argument] = compare_projections(differences, argument, generator_);
            }
        }
        const std::vector<Finding> full = compare_jacobians(differences, small, generator_);
        for (std::size_t i = 0; i < small.size(); ++i) findings[small[i]] = full[i];
        return findings;
    }

    GradElement element_of(const Subject& subject, std::size_t argument, const Entry& entry) {
        GradElement element{.index = unravel(entry.element, report_for(argument).shape),
                            .backward = entry.backward,
                            .expected = entry.expected,
                            .tolerance = entry.tolerance,
                            .dtype = subject.dtype(argument)};
        if (entry.output >= 0) {
            const OutputPlace place = subject.place_of(entry.output);
            element.output = place.output;
            element.output_index = place.index;
        }
        return element;
    }

    void conclude(Differences& differences, const std::vector<Finding>& findings) {
        for (const std::size_t argument : wide_.checked()) {
            const Finding& finding = findings[argument];
            InputReport& input = report_for(argument);
            if (finding.worst && (input.passed || finding.wrong))
                input.worst = element_of(wide_, argument, *finding.worst);
            if (finding.wrong) {
                fail(argument, GradFault::WrongValue, fmt::format("the gradient of {} is wrong", input.name));
                const auto affordable =
                    static_cast<std::int64_t>(std::max(sampling_budget / (4 * profile_.cost), 12.0));
                const std::int64_t count = options_.survey > 0 ? options_.survey : affordable;
                find_patterns(sample_gradient(differences, argument, finding.worst->element, count, generator_),
                              input);
            } else if (!finding.additive && !report_.has(GradFault::NotLinear)) {
                fail(argument, GradFault::NotLinear,
                     fmt::format(
                         "the backward pass is not linear in the upstream gradient: the gradient of {} is right "
                         "for each output alone, but not for all at once",
                         input.name));
            } else if (finding.blind > 0.5) {
                fail(argument, GradFault::Unverified,
                     fmt::format("no step gives usable differences for {}: the function is too rough or noisy here",
                                 input.name));
            }
        }
    }

    void check_given_dtype() {
        const auto sampled = compare_dtypes(given_, wide_, options_.tolerance, report_.kink, generator_);
        for (const std::size_t argument : given_.checked()) {
            Finding finding;
            for (const Entry& entry : sampled[argument].measured) finding.consider(entry);
            if (!finding.wrong) continue;
            InputReport& input = report_for(argument);
            input.worst = element_of(given_, argument, *finding.worst);
            const double value = finding.worst->backward;
            fail(argument, std::isfinite(value) ? GradFault::WrongInDType : GradFault::NotFinite,
                 fmt::format("the gradient of {} is right in {}, but {} in {}", input.name,
                             to_string(wide_.narrowest()),
                             std::isfinite(value) ? "wrong" : (std::isnan(value) ? "NaN" : "infinite"),
                             to_string(given_.narrowest())));
            find_patterns(sampled[argument], input);
        }
    }

    const Subject& given_;
    const Subject& wide_;
    const GradCheckOptions& options_;
    Demand demand_;
    Generator& generator_;
    Point point_;
    Profile profile_{};
    GradReport report_;
};

/// `given` in the widest dtype that it runs in both ways, if that is wider than its own.
std::optional<Subject> widest(const Subject& given) {
    const auto narrower_than = [&](DType dtype) {
        return std::ranges::any_of(given.arguments(), [&](const Argument& argument) {
            return argument.is_floating() && size_of(argument.given.dtype()) < size_of(dtype);
        });
    };
    for (const DType dtype : {DType::Float64, DType::Float32}) {
        if (!narrower_than(dtype)) break;
        try {
            Subject wide = given.widened(dtype);
            wide.backward(given.given_point(), Values(wide.output_size(), 1));
            if (wide.output_size() == given.output_size()) return wide;
        } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
            // The function does not exist in this dtype.
        }
    }
    return std::nullopt;
}

}  // namespace

GradReport examine(const Subject& given, const GradCheckOptions& options, Demand demand, Generator& generator) {
    if (const std::optional<Subject> wide = widest(given)) {
        GradReport report = Examination(given, *wide, options, demand, generator).run();
        if (report.passed()) return report;
        // A kernel for float32 alone may not notice that it is given float64, and compute nonsense.
        const Point point = given.given_point();
        if (forward_gap(given.forward(point).outputs, wide->forward(point).outputs) < 0.5) return report;
    }
    return Examination(given, given, options, demand, generator).run();
}

}  // namespace tilegrad::detail::checker
