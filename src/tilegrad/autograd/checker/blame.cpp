#include "tilegrad/autograd/checker/blame.hpp"

#include <algorithm>
#include <set>

#include "tilegrad/autograd/checker/examination.hpp"
#include "tilegrad/autograd/op.hpp"

namespace tilegrad::detail::checker {
namespace {

bool carries_gradient(const Tensor* x) { return x->defined() && is_floating(x->dtype()) && is_tracked(*x); }
bool is_recorded(const OpCall& call) { return std::ranges::any_of(call.inputs, carries_gradient); }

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

class OpByOp final : public OpObserver {
public:
    OpByOp(const GradCheckOptions& options, std::vector<Ints> used_outputs)
        : options_(options), used_outputs_(std::move(used_outputs)) {}

    void before(const OpCall& call) override {
        if (busy_ || !blame.op.empty() || !is_recorded(call) || calls_ == used_outputs_.size()) return;
        const Ints& used = used_outputs_[calls_++];
        if (used.empty()) return;
        std::vector<Argument> arguments;
        for (const Tensor* x : call.inputs) {
            arguments.push_back({.given = x->defined() ? x->detach() : Tensor(), .checked = carries_gradient(x)});
        }
        busy_ = true;
        const GradReport report = check(call, std::move(arguments), used);
        busy_ = false;
        if (report.has(GradFault::Unverified)) return;
        ++blame.ops_checked;
        if (!report.passed()) blame.op = call.name();
    }

    Blame blame;

private:
    GradReport check(const OpCall& call, std::vector<Argument> arguments, const Ints& used) const {
        const auto op = [&](const Tensors& inputs) {
            const Tensors all = call.rerun(call.op, inputs);
            Tensors outputs;
            for (const std::int64_t position : used) {
                if (position < std::ssize(all)) outputs.push_back(all[position]);
            }
            return outputs;
        };
        const Aside aside;
        return examine_orders(Subject(op, std::move(arguments), aside.random, as_given), options_);
    }

    const GradCheckOptions& options_;
    std::vector<Ints> used_outputs_;
    std::size_t calls_ = 0;
    bool busy_ = false;
};

/// Runs `action` for the sake of observers. If it throws, the report has that error already.
template <class Action>
void observe(const Action& action) {
    try {
        action();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    }
}

std::vector<Ints> used_outputs(const Subject& subject) {
    Usage usage;
    observe([&] { subject.backward(subject.given_point(), Values(subject.output_size(), 1)); });
    return usage.used_outputs();
}

}  // namespace

Blame find_wrong_op(const Subject& subject, const GradCheckOptions& options) {
    OpByOp observer(options, used_outputs(subject));
    observe([&] { subject.record(subject.given_point()); });
    return observer.blame;
}

}  // namespace tilegrad::detail::checker
