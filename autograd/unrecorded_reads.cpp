#include "tilegrad/autograd/unrecorded_reads.hpp"

#include <algorithm>

#include "tilegrad/autograd/recording.hpp"
#include "tilegrad/framework/warn.hpp"

namespace tilegrad::detail {
namespace {

/// Passes input 0 on, and stands for its unknown dependence on the other inputs.
struct UnknownDerivative {
    static constexpr std::string_view name = "unknown_derivative";
    static constexpr Saves saves = save::nothing;
    enum class Kind { WholeRule, PartOfRule, Saved };
    std::string op;
    Kind kind;

    void backward(BackwardStep& step) const {
        bool is_asked = false;
        for (int i = 1; i < step.input_count(); ++i) is_asked |= step.needs(i);
        constexpr std::string_view cure =
            "Write that part with ops, or make the kernel an op with a rule of its own. If it is constant almost "
            "everywhere, as a mask is, give it the detach() of its inputs";
        require(!is_asked || kind != Kind::WholeRule, op,
                "its backward rule is not written with ops, so it cannot be differentiated, as hessian, jvp and "
                "gradient penalties need. {}",
                cure);
        if (is_asked) {
            warn(op, "{} is not written with ops, and counts as a constant in higher derivatives. {}",
                 kind == Kind::Saved ? "what it saves for its backward rule" : "a part of its backward rule", cure);
        }
        step.give(0, step.dy());
    }
};

/// It computes nothing, so only the tape is told of it.
Tensor guard(UnknownDerivative op, const Tensor& x, const Tensors& unseen) {
    std::vector<const Tensor*> inputs{&x};
    for (const Tensor& read : unseen) inputs.push_back(&read);
    Tensor result = x.detach();
    active_recording->record({op_type<UnknownDerivative>, &op, inputs, {&result, 1}});
    return result;
}

}  // namespace

void UnrecordedReads::read(const Tensor& x) {
    const auto is_same = [&](const Tensor& known) { return &known.body() == &x.body(); };
    if (ignored_ == 0 && is_tracked(x) && std::ranges::none_of(tracked_, is_same)) tracked_.push_back(x);
}

Tensor UnrecordedReads::guarded(std::string_view name, const Tensor& result) const {
    if (tracked_.empty() || active_recording == nullptr) return result;
    using enum UnknownDerivative::Kind;
    return guard({std::string(name), is_tracked(result) ? PartOfRule : WholeRule}, result, tracked_);
}

Tensor UnrecordedReads::guarded_saved(std::string_view name, const Tensor& saved) const {
    if (tracked_.empty() || !saved.defined() || !is_floating(saved.dtype()) || is_tracked(saved)) return saved;
    return guard({std::string(name), UnknownDerivative::Kind::Saved}, saved, tracked_);
}

}  // namespace tilegrad::detail
