#include "tilegrad/autograd/checker/culprit.hpp"

#include "tilegrad/framework/fail.hpp"

namespace tilegrad::detail::checker {
namespace {

class Search final : public OpObserver {
public:
    explicit Search(const std::function<bool(const OpCall&)>& is_at_fault) : is_at_fault_(is_at_fault) {}

    void before(const OpCall& call) override {
        if (busy_) return;
        busy_ = true;
        if (!is_at_fault_(call)) {
            busy_ = false;
            return;
        }
        culprit.op = call.name();
        for (const Tensor* x : call.inputs) {
            if (!x->defined()) continue;
            culprit.call += fmt::format("{} {} {}", culprit.call.empty() ? "on" : ",", to_string(x->dtype()),
                                        to_string(x->shape()));
        }
        // The modules that are running add their path to any Error, which leaves the path alone in this one.
        throw Error("");
    }

    Culprit culprit;

private:
    const std::function<bool(const OpCall&)>& is_at_fault_;
    bool busy_ = false;
};

}  // namespace

Culprit find_culprit(const std::function<void()>& action, const std::function<bool(const OpCall&)>& is_at_fault) {
    Search search(is_at_fault);
    try {
        action();
    } catch (const std::exception& error) {
        if (!search.culprit.op.empty()) search.culprit.call += error.what();
    }
    return search.culprit;
}

Culprit find_culprit(const MultiFunction& function, const std::vector<Argument>& arguments, RandomState random,
                     const std::function<bool(const MultiFunction& op, const std::vector<Argument>&)>& fails) {
    const auto on_tape = [&](const Tensors& x) {
        const Tape tape;
        return function(x);
    };
    const auto fails_alone = [&, depth = forward_depth](const OpCall& call) {
        if (call.depth != depth) return false;
        const std::vector<Argument> inputs = arguments_of(call);
        const CheckScope check_scope;
        try {
            return fails([&](const Tensors& x) { return call.rerun(call.op, x); }, inputs);
        } catch (const std::exception&) {
            return false;
        }
    };
    return find_culprit([&] { Subject(on_tape, arguments, random, as_given).outputs(); }, fails_alone);
}

bool is_differentiated(const Tensor* x) { return x->defined() && is_floating(x->dtype()) && is_tracked(*x); }

std::vector<Argument> arguments_of(const OpCall& call) {
    std::vector<Argument> arguments;
    for (const Tensor* x : call.inputs)
        arguments.push_back({.given = x->defined() ? x->detach() : Tensor(), .checked = is_differentiated(x)});
    return arguments;
}

}  // namespace tilegrad::detail::checker
