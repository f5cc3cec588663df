#include "tilegrad/autograd/check_grad.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "tilegrad/autograd/checker/blame.hpp"
#include "tilegrad/autograd/checker/examination.hpp"
#include "tilegrad/autograd/checker/kernels.hpp"
#include "tilegrad/framework/fail.hpp"

namespace tilegrad {
namespace detail::checker {
namespace {

constexpr std::string_view check_grad_name = "check_grad";
constexpr int highest_order = 4;

void validate(const Tensors& inputs, const GradCheckOptions& options) {
    require(options.order >= 1 && options.order <= highest_order, check_grad_name, "order is {}; expected 1 to {}",
            options.order, highest_order);
    for (const std::int64_t position : options.skip) {
        require(position >= 0 && position < std::ssize(inputs), check_grad_name,
                "skip names input {}, but there are {} inputs", position, inputs.size());
    }
    require(options.names.empty() || options.names.size() == inputs.size(), check_grad_name,
            "got {} names for {} inputs; expected one each", options.names.size(), inputs.size());
    for (const double value : {options.tolerance, options.step, options.repeat_tolerance, 1.0 * options.survey}) {
        require(value >= 0 && std::isfinite(value), check_grad_name,
                "one of tolerance, step, repeat_tolerance and survey is {}; expected a finite number from 0 up",
                value);
    }
}

/// Rounding, and the kinks that it crosses, do not give most elements of a gradient one and the same fault.
bool may_be_rounding(const InputReport& input) {
    const bool has_one_fault = !input.patterns.empty() && input.patterns[0] != GradPattern::OnlyAtBorders;
    return !has_one_fault || input.wrong < 4 || input.wrong < input.measured / 2;
}

/// Explains a wrong gradient whose ops are all right on their own.
void explain_whole(const Subject& subject, const GradCheckOptions& options, const Blame& blame,
                   GradReport& report) {
    const std::string kinks = fmt::format("the kinks of {}", fmt::join(blame.kinked, " and "));
    if (report.kink && !blame.kinked.empty()) {
        // The chain rule does not promise a subgradient, so no rule is to blame if the whole is none.
        report = examine_orders(subject, options, Demand::SmoothOutputs);
        if (report.passed()) {
            report.notes.push_back(kinks + " meet: each op gives a subgradient, but the whole function does not");
            return;
        }
    }
    GradCheckOptions quick = options;
    quick.survey = 1;
    if (!examine_orders(subject, quick, Demand::Nearby).passed()) {
        report.notes.emplace_back(
            "no op on the tape is wrong on its own, so part of the function is hidden from it: "
            "look for detach(), NoGrad, or values that are read out and put into a new tensor");
        return;
    }
    report.notes.push_back(
        fmt::format("each op is right on its own, and so is the function at nearby points, but at exactly these "
                    "inputs {}. Write "
                    "the function so that one smooth formula holds there, or as an op with a rule of its own",
                    blame.kinked.empty() ? "a comparison picks a branch with another derivative"
                                         : kinks + " cancel, and the slopes that their rules pick do not"));
}

void add_blame(const Subject& subject, const GradCheckOptions& options, GradReport& report) {
    // Ops such as batch norm write to inputs that have no gradient, and that is no fault of theirs.
    const Blame blame = find_wrong_op(subject, {.order = report.inputs.back().order,
                                                .tolerance = options.tolerance,
                                                .in_place = !report.has(GradFault::ChangedInput),
                                                .repeat_tolerance = options.repeat_tolerance,
                                                .survey = 1,
                                                .seed = options.seed});
    report.wrong_op = blame.culprit.op;
    report.wrong_op_call = blame.culprit.call;
    const bool only_in_dtype = std::ranges::all_of(
        report.problems, [](const GradProblem& p) { return p.fault == GradFault::WrongInDType; });
    if (!report.wrong_op.empty()) return;
    if (only_in_dtype && blame.ops_checked > 0 && std::ranges::all_of(report.inputs, may_be_rounding)) {
        report.problems.clear();
        for (InputReport& input : report.inputs) input.passed = true;
        report.notes.push_back(
            fmt::format("in {}, rounding adds up over the ops to more than the tolerance; each op is "
                        "right on its own",
                        to_string(subject.narrowest())));
    } else if (report.has(GradFault::WrongValue)) {
        explain_whole(subject, options, blame, report);
    }
}

/// The verdict on the kernels alone.
GradReport examine_kernels(const MultiFunction& function, const std::vector<Argument>& arguments,
                           RandomState random, const GradCheckOptions& options) {
    KernelVerdict verdict;
    try {
        verdict = check_kernels(function, arguments, random, options.order, {options.repeat_tolerance});
    } catch (const std::exception&) {
        // The check of the values meets this error again, and knows whose it is.
        return {};
    }
    GradReport report{
        .wrong_op = verdict.culprit.op, .wrong_op_call = verdict.culprit.call, .blocks = verdict.blocks};
    if (verdict.fault.empty()) return report;
    report.problems.push_back({GradFault::WrongKernel, verdict.fault});
    for (const Argument& argument : arguments) {
        if (argument.checked)
            report.inputs.push_back({argument.name, argument.given.shape(), argument.given.dtype(), 1, false});
    }
    return report;
}

}  // namespace
}  // namespace detail::checker

GradReport check_grad(const MultiFunction& function, const Tensors& inputs, const GradCheckOptions& options) {
    using namespace detail::checker;
    detail::require(function != nullptr, check_grad_name, "the function is empty");
    validate(inputs, options);
    const CheckScope check_scope;
    const std::vector<Argument> arguments = arguments_of(inputs, options);
    // A wrong kernel may harm memory, so nothing runs the function unguarded before this.
    GradReport kernels = examine_kernels(function, arguments, check_scope.random, options);
    if (!kernels.passed()) return kernels;
    const Subject subject(std::cref(function), arguments, check_scope.random, as_given);
    if (subject.checked().empty()) {
        return {.problems = {{GradFault::Unverified, "there is no floating input or parameter to check"}}};
    }
    GradReport report = examine_orders(subject, options);
    if (!report.passed()) add_blame(subject, options, report);
    report.blocks = std::move(kernels.blocks);
    return report;
}

GradReport check_grad(const Function& function, const Tensors& inputs, const GradCheckOptions& options) {
    detail::require(function != nullptr, detail::checker::check_grad_name, "the function is empty");
    return check_grad([&](const Tensors& x) { return Tensors{function(x)}; }, inputs, options);
}

}  // namespace tilegrad
