#include "tilegrad/autograd/checker/blame.hpp"

#include <algorithm>
#include <set>

#include "tilegrad/autograd/checker/examination.hpp"

namespace tilegrad::detail::checker {
namespace {

bool is_recorded(const OpCall& call) { return std::ranges::any_of(call.inputs, is_differentiated); }

/// Learns which outputs are used. One that an op keeps only for its own rule need not have a derivative.
class Usage final : public OpObserver {
public:
    void after(const OpCall& call) override {
        if (is_past_forward_ || !is_recorded(call)) return;
        for (const Tensor* x : call.inputs) {
            if (x->defined()) used_.insert(&x->body());
        }
        outputs_.emplace_back(call.outputs.begin(), call.outputs.end());
    }
    void before_backward(std::string_view /*name*/) override { is_past_forward_ = true; }
    bool keeps_tensors() const override { return true; }

    /// For each recorded call, the positions of its outputs that a later one read.
    std::vector<Ints> used_outputs() const {
        std::vector<Ints> result;
        for (const Tensors& outputs : outputs_) {
            Ints& used = result.emplace_back();
            for (std::int64_t i = 0; i < std::ssize(outputs); ++i) {
                if (outputs[i].defined() && used_.contains(&outputs[i].body())) used.push_back(i);
            }
        }
        return result;
    }

private:
    std::vector<Tensors> outputs_;
    std::set<const TensorBody*> used_;
    bool is_past_forward_ = false;
};

std::vector<Ints> used_outputs(const Subject& subject) {
    Usage usage;
    try {
        subject.backward(subject.given_point(), Values(subject.output_size(), 1));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
        // The report has this error already.
    }
    return usage.used_outputs();
}

GradReport check_alone(const OpCall& call, const Ints& used, const GradCheckOptions& options) {
    const auto op = [&](const Tensors& inputs) {
        const Tensors all = call.rerun(call.op, inputs);
        Tensors outputs;
        for (const std::int64_t position : used) {
            if (position < std::ssize(all)) outputs.push_back(all[position]);
        }
        return outputs;
    };
    std::vector<Argument> arguments = arguments_of(call);
    const CheckScope check_scope;
    return examine_orders(Subject(op, std::move(arguments), check_scope.random, as_given), options);
}

}  // namespace

Blame find_wrong_op(const Subject& subject, const GradCheckOptions& options) {
    const std::vector<Ints> used = used_outputs(subject);
    auto next = used.begin();
    Blame blame;
    const auto is_wrong = [&](const OpCall& call) {
        if (!is_recorded(call) || next == used.end()) return false;
        const Ints& outputs = *next++;
        if (outputs.empty()) return false;
        const GradReport report = check_alone(call, outputs, options);
        if (report.has(GradFault::Unverified)) return false;
        ++blame.ops_checked;
        if (report.kink && std::ranges::count(blame.kinked, call.name()) == 0)
            blame.kinked.emplace_back(call.name());
        return !report.passed();
    };
    blame.culprit = find_culprit([&] { subject.record(subject.given_point()); }, is_wrong);
    return blame;
}

}  // namespace tilegrad::detail::checker
