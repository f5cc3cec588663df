#include "tilegrad/autograd/function.hpp"

#include <algorithm>
#include <memory>
#include <optional>
#include <unordered_set>

#include "tilegrad/autograd/multi_function.hpp"
#include "tilegrad/autograd/recording.hpp"
#include "tilegrad/autograd/unrecorded_reads.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad {
namespace {

using detail::require;

/// Every form of `custom_op`, as the most general one.
struct Definition {
    std::string name;
    SavingMultiFunction forward;
    SavedMultiBackward backward;
};

/// Learns which data the ops of a rule take.
class TakenData final : detail::OpObserver {
public:
    void add(const Tensor& x) {
        if (x.defined() && storages_.insert(x.body().storage).second) alive_.push_back(detail::alias(x));
    }
    bool has(const Tensor& x) const { return storages_.contains(x.body().storage); }

private:
    void before(const detail::OpCall& call) override {
        for (const Tensor* input : call.inputs) add(*input);
    }
    bool keeps_tensors() const override { return true; }

    std::unordered_set<const detail::Storage*> storages_;
    Tensors alive_;
};

/// A tensor that `forward` has saved. The tape already keeps an input or an output, so only its position is noted.
struct Saved {
    std::size_t position;  ///< Among the inputs, then the outputs.
    Tensor tensor;
    std::uint32_t version = 0;
};

struct CustomOp : detail::CustomOpTag {
    static constexpr Saves saves = save::inputs | save::outputs;
    std::shared_ptr<const Definition> definition;
    std::optional<RandomState> random;  ///< If an outer tape may need a second run of `forward`.
    std::string_view name = definition->name;
    mutable std::vector<Saved> saved{};

    Tensors forward(const Tensors& inputs) const {
        Tensors tensors;
        Tensors outputs = definition->forward(inputs, tensors);
        require(std::ranges::all_of(outputs, &Tensor::defined), name,
                "its forward function returned an undefined tensor");
        saved.clear();
        for (const Tensor& x : tensors) {
            const auto is_same = [&](const Tensor& other) { return x.defined() && &other.body() == &x.body(); };
            std::size_t position = std::ranges::find_if(inputs, is_same) - inputs.begin();
            if (position == inputs.size()) position += std::ranges::find_if(outputs, is_same) - outputs.begin();
            const bool is_own = x.defined() && position == inputs.size() + outputs.size();
            saved.push_back(is_own ? Saved{position, x, x.body().storage->version} : Saved{position});
        }
        return outputs;
    }

    Tensors saved_tensors(const Tensors& inputs, const Tensors& outputs) const {
        Tensors tensors;
        for (const auto& [position, own, version] : saved) {
            require(!own.defined() || own.body().storage->version == version, name,
                    "its saved tensor {} has been written since the op ran; save a clone()", tensors.size());
            tensors.push_back(position < inputs.size()                    ? inputs[position]
                              : position < inputs.size() + outputs.size() ? outputs[position - inputs.size()]
                                                                          : own);
        }
        return tensors;
    }

    /// The outputs and the saved tensors once more, as results of ops that the outer tape records.
    std::pair<Tensors, Tensors> run_again(const Tensors& inputs) const {
        const SeedScope restores_state(0);
        set_random_state(random.value_or(RandomState()));
        const detail::UnrecordedReads reads;
        Tensors tensors;
        Tensors outputs = definition->forward(inputs, tensors);
        for (Tensors* list : {&outputs, &tensors}) {
            for (Tensor& x : *list) x = reads.guarded_saved(name, x);
        }
        return {std::move(outputs), std::move(tensors)};
    }

    /// Higher derivatives also pass through what the rule reads. It gives none for a saved tensor, nor for an
    /// output whose `dy` it ignores, so those have to come from the ops in `forward`.
    Tensors recorded_gradients(const Tensors& dy, const Tensors& inputs, Tensors outputs) const {
        Tensors tensors = saved_tensors(inputs, outputs);
        for (std::optional<Tensors> again; const Saved& entry : saved) {
            if (!entry.tensor.defined() || !is_floating(entry.tensor.dtype())) continue;
            if (!again) again = run_again(inputs).second;
            require(again->size() == saved.size(), name,
                    "its forward function saved {} tensors, and {} when it ran again for a higher derivative",
                    saved.size(), again->size());
            tensors[&entry - saved.data()] = (*again)[&entry - saved.data()];
        }
        if (outputs.size() == 1) return definition->backward(dy, inputs, outputs, tensors);

        TakenData taken;
        Tensors gradients = definition->backward(dy, inputs, outputs, tensors);
        for (const Tensor& gradient : gradients) taken.add(gradient);
        std::vector<std::size_t> only_saved;
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            if (dy[i].defined() && !taken.has(dy[i]) && taken.has(outputs[i])) only_saved.push_back(i);
        }
        if (only_saved.empty()) return gradients;
        const Tensors again = run_again(inputs).first;
        for (const std::size_t i : only_saved) outputs[i] = again.at(i);
        return definition->backward(dy, inputs, outputs, tensors);
    }

    void backward(BackwardStep& step) const {
        require(definition->backward != nullptr, name,
                "a gradient has to pass through this op, but it has no backward rule; give custom_op one, or "
                "detach() its input");
        Tensors inputs;
        Tensors outputs;
        Tensors dy;
        for (int i = 0; i < step.input_count(); ++i) inputs.push_back(step.input(i));
        for (int i = 0; i < step.output_count(); ++i) {
            outputs.push_back(step.output(i));
            dy.push_back(is_floating(outputs.back().dtype()) ? step.dy(i) : Tensor());
        }
        Tensors gradients = step.is_recorded()
                                ? recorded_gradients(dy, inputs, outputs)
                                : definition->backward(dy, inputs, outputs, saved_tensors(inputs, outputs));
        require(
            gradients.size() == inputs.size(), name,
            "its backward rule returned {} gradients; expected {}, one per input. An undefined Tensor() stands for "
            "an input that has none",
            gradients.size(), inputs.size());
        for (int i = 0; i < step.input_count(); ++i) step.give(i, std::move(gradients[i]));
    }
};

/// `adapter`, unless the function that it calls is empty.
template <class Result, class Inner, class Adapter>
Result adapted(Inner inner, Adapter adapter) {
    if (inner == nullptr) return nullptr;
    return [inner = std::move(inner), adapter](auto&... arguments) { return adapter(inner, arguments...); };
}

}  // namespace

MultiFunction custom_op(std::string name, SavingMultiFunction forward, SavedMultiBackward backward) {
    require(forward != nullptr, "custom_op", "the forward function of '{}' is empty; expected a callable", name);
    const auto shared =
        std::make_shared<const Definition>(Definition{std::move(name), std::move(forward), std::move(backward)});
    return [shared](const Tensors& inputs) {
        const bool is_nested = detail::active_recording != nullptr && detail::active_recording->has_nested_tapes();
        return run_op(CustomOp{{}, shared, is_nested ? std::optional(random_state()) : std::nullopt}, inputs);
    };
}

MultiFunction custom_op(std::string name, MultiFunction forward, MultiBackward backward) {
    const auto forward_call = [](auto& call, auto& x, auto& /*saved*/) { return call(x); };
    const auto backward_call = [](auto& call, auto& dy, auto& x, auto& y, auto& /*saved*/) {
        return call(dy, x, y);
    };
    return custom_op(std::move(name), adapted<SavingMultiFunction>(std::move(forward), forward_call),
                     adapted<SavedMultiBackward>(std::move(backward), backward_call));
}

Function custom_op(std::string name, SavingFunction forward, SavedBackward backward) {
    const auto forward_call = [](auto& call, auto& x, auto& saved) { return Tensors{call(x, saved)}; };
    const auto backward_call = [](auto& call, auto& dy, auto& x, auto& y, auto& saved) {
        return call(dy[0], x, y[0], saved);
    };
    const MultiFunction op =
        custom_op(std::move(name), adapted<SavingMultiFunction>(std::move(forward), forward_call),
                  adapted<SavedMultiBackward>(std::move(backward), backward_call));
    return [op](const Tensors& inputs) { return std::move(op(inputs)[0]); };
}

Function custom_op(std::string name, Function forward, Backward backward) {
    const auto forward_call = [](auto& call, auto& x, auto& /*saved*/) { return call(x); };
    const auto backward_call = [](auto& call, auto& dy, auto& x, auto& y, auto& /*saved*/) {
        return call(dy, x, y);
    };
    return custom_op(std::move(name), adapted<SavingFunction>(std::move(forward), forward_call),
                     adapted<SavedBackward>(std::move(backward), backward_call));
}

}  // namespace tilegrad
