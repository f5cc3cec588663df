#include "tilegrad/autograd/check_grad.hpp"

#include <algorithm>
#include <cmath>

#include "tilegrad/autograd/checker/blame.hpp"
#include "tilegrad/autograd/checker/examination.hpp"
#include "tilegrad/framework/fail.hpp"

namespace tilegrad {
namespace detail::checker {
namespace {

constexpr std::string_view name = "check_grad";
constexpr int highest_order = 4;

void validate(const Tensors& inputs, const GradCheckOptions& options) {
    require(options.order >= 1 && options.order <= highest_order, name, "order is {}; expected 1 to {}",
            options.order, highest_order);
    for (const std::int64_t position : options.skip) {
        require(position >= 0 && position < std::ssize(inputs), name,
                "skip names input {}, but there are {} inputs", position, inputs.size());
    }
    require(options.names.empty() || options.names.size() == inputs.size(), name,
            "got {} names for {} inputs; expected one each", options.names.size(), inputs.size());
    for (const double value : {options.tolerance, options.step, options.repeat_tolerance, 1.0 * options.survey}) {
        require(value >= 0 && std::isfinite(value), name,
                "one of tolerance, step, repeat_tolerance and survey is {}; expected a finite number from 0 up",
                value);
    }
}

/// Rounding, and the kinks that it crosses, do not give most elements of a gradient one and the same fault.
bool may_be_rounding(const InputReport& input) {
    const bool has_one_fault = !input.patterns.empty() && input.patterns[0] != GradPattern::OnlyAtBorders;
    return !has_one_fault || input.wrong < 4 || input.wrong < input.measured / 2;
}

void add_blame(const Subject& subject, const GradCheckOptions& options, GradReport& report) {
    // Ops such as batch norm write to inputs that have no gradient, and that is no fault of theirs.
    const Blame blame = find_wrong_op(subject, {.order = report.inputs.back().order,
                                                .tolerance = options.tolerance,
                                                .in_place = !report.has(GradFault::ChangedInput),
                                                .repeat_tolerance = options.repeat_tolerance,
                                                .survey = 1,
                                                .seed = options.seed});
    report.wrong_op = blame.op;
    const bool only_in_dtype = std::ranges::all_of(
        report.problems, [](const GradProblem& p) { return p.fault == GradFault::WrongInDType; });
    if (!blame.op.empty()) return;
    if (only_in_dtype && blame.ops_checked > 0 && std::ranges::all_of(report.inputs, may_be_rounding)) {
        report.problems.clear();
        for (InputReport& input : report.inputs) input.passed = true;
        report.notes.push_back(
            fmt::format("in {}, rounding adds up over the ops to more than the tolerance; each op is "
                        "right on its own",
                        to_string(subject.narrowest())));
    } else if (report.has(GradFault::WrongValue)) {
        report.notes.emplace_back(
            "no op on the tape is wrong on its own, so part of the function is hidden from it: "
            "look for detach(), NoGrad, or values that are read out and put into a new tensor");
    }
}

}  // namespace
}  // namespace detail::checker

GradReport check_grad(const MultiFunction& function, const Tensors& inputs, const GradCheckOptions& options) {
    using namespace detail::checker;
    detail::require(function != nullptr, name, "the function is empty");
    validate(inputs, options);
    const Aside aside;
    const Subject subject(std::cref(function), arguments_of(inputs, options), aside.random, as_given);
    if (subject.checked().empty()) {
        return {.problems = {{GradFault::Unverified, "there is no floating input or parameter to check"}}};
    }
    GradReport report = examine_orders(subject, options);
    if (!report.passed()) add_blame(subject, options, report);
    return report;
}

GradReport check_grad(const Function& function, const Tensors& inputs, const GradCheckOptions& options) {
    detail::require(function != nullptr, detail::checker::name, "the function is empty");
    return check_grad([&](const Tensors& x) { return Tensors{function(x)}; }, inputs, options);
}

}  // namespace tilegrad
