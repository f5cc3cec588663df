// The checker's entry: one examination per order, and the search for the op at fault.
#include "tilegrad/autograd/check_grad.hpp"

#include <algorithm>
#include <cmath>

#include "tilegrad/autograd/checker/examination.hpp"
#include "tilegrad/autograd/op.hpp"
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

/// Examines one order after the other, until one fails. Leaves the last one examined in `options.order`.
GradReport examine_orders(Subject subject, GradCheckOptions& options) {
    Dice dice(options.seed);
    GradReport report = examine(subject, options, dice);
    int order = 1;
    while (order < options.order && report.passed()) {
        ++order;
        subject = subject.backward_pass(dice);
        GradReport next = examine(subject, options, dice);
        for (InputReport& input : next.inputs) {
            input.order = order;
            report.inputs.push_back(std::move(input));
        }
        for (const GradProblem& problem : next.problems) {
            report.problems.push_back({problem.fault, fmt::format("at order {}, {}", order, problem.text)});
        }
        for (std::string& note : next.notes) {
            if (std::ranges::count(report.notes, note) == 0) report.notes.push_back(std::move(note));
        }
        report.kink = report.kink || next.kink;
        report.precision = less_precise(report.precision, next.precision);
    }
    options.order = order;
    return report;
}

/// Checks each op that a tape is about to record, alone and on the inputs that it has there, until one fails.
class OpByOp final : public OpObserver {
public:
    explicit OpByOp(GradCheckOptions options) : options_(std::move(options)) {}

    void before(const OpCall& call) override {
        if (busy_ || !culprit.empty()) return;
        std::vector<Argument> arguments;
        for (const Tensor* input : call.inputs) {
            const bool tracked = input->defined() && is_floating(input->dtype()) && is_tracked(*input);
            arguments.push_back({.name = fmt::format("its input {}", arguments.size()),
                                 .given = input->defined() ? input->detach() : Tensor(),
                                 .checked = tracked});
        }
        if (std::ranges::none_of(arguments, &Argument::checked)) return;
        ++ops;
        busy_ = true;
        const GradReport report = check(call, std::move(arguments));
        busy_ = false;
        if (report.passed() || report.has(GradFault::Unverified)) return;
        culprit = call.name();
        position = ops;
    }

    std::string culprit;
    int position = 0;
    int ops = 0;

private:
    GradReport check(const OpCall& call, std::vector<Argument> arguments) const {
        const NoGrad apart;
        const RandomState random = random_state();
        const SeedScope restore(0);
        GradCheckOptions options = options_;
        const auto op = [&](const Tensors& inputs) { return call.rerun(call.op, inputs); };
        return examine_orders(Subject(op, std::move(arguments), random, as_given), options);
    }

    GradCheckOptions options_;
    bool busy_ = false;
};

/// Whether no element of a gradient is off by more than rounding could make it, if many ops pass it on.
bool may_be_rounding(const InputReport& input) {
    return input.passed || (input.patterns.empty() || input.shows(GradPattern::OnlyAtBorders)) ||
           input.wrong < input.measured / 2 || (input.shows(GradPattern::ConstantFactor) && input.measured < 4);
}

void find_wrong_op(const Subject& subject, const GradCheckOptions& options, GradReport& report) {
    // Ops such as batch norm write to inputs that have no gradient, and that is no fault of theirs.
    OpByOp observer({.order = options.order,
                     .tolerance = options.tolerance,
                     .in_place = !report.has(GradFault::ChangedInput),
                     .repeat_tolerance = options.repeat_tolerance,
                     .survey = 1,
                     .seed = options.seed});
    try {
        subject.record(subject.given_point());
    } catch (const std::exception&) {
        // The report has this error already.
        if (observer.culprit.empty()) return;
    }
    report.wrong_op = observer.culprit;
    const bool only_in_dtype = std::ranges::all_of(
        report.problems, [](const GradProblem& p) { return p.fault == GradFault::WrongInDType; });
    if (!observer.culprit.empty()) return;
    if (only_in_dtype && observer.ops > 0 && std::ranges::all_of(report.inputs, may_be_rounding)) {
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
    const NoGrad apart;
    const RandomState random = random_state();
    const SeedScope restore(0);
    const Subject subject(std::cref(function), arguments_of(inputs, options), random, as_given);
    if (subject.checked().empty()) {
        return {.problems = {{GradFault::Unverified, "there is no floating input or parameter to check"}}};
    }
    GradCheckOptions reached = options;
    GradReport report = examine_orders(subject, reached);
    if (report.passed()) return report;
    find_wrong_op(subject, reached, report);
    return report;
}

GradReport check_grad(const Function& function, const Tensors& inputs, const GradCheckOptions& options) {
    detail::require(function != nullptr, detail::checker::name, "the function is empty");
    return check_grad([&](const Tensors& x) { return Tensors{function(x)}; }, inputs, options);
}

}  // namespace tilegrad
