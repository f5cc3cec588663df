#include "tilegrad/autograd/op.hpp"

#include "tilegrad/autograd/recording.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {

bool needs_composed_ops() {
    for (const OpObserver* observer = innermost_observer; observer != nullptr; observer = observer->outer()) {
        if (observer->needs_composed_ops()) return true;
    }
    return false;
}

OpObserver::OpObserver() : outer_(std::exchange(innermost_observer, this)) {}

OpObserver::~OpObserver() {
    OpObserver** link = &innermost_observer;
    while (*link != this) link = &(*link)->outer_;
    *link = outer_;
}

void fail_on_empty_input(std::string_view op, std::size_t position) {
    fail(op,
         "input {} is undefined; expected a tensor. A default-constructed or moved-from Tensor is undefined, and "
         "so is grad() until Tape::backward reaches that leaf",
         position);
}

Tensors announce(const OpCall& call) {
    for (auto* observer = innermost_observer; observer != nullptr; observer = observer->outer())
        observer->before(call);
    Tensors held;
    for (const Tensor* input : call.inputs) held.push_back(*input);
    return held;
}

void conclude(const OpCall& call) {
    // Tapes and observers tell tensors apart by their handles, so each output needs one of its own.
    for (Tensor& output : call.outputs) {
        if (output.defined() && (!output.body().references.is_sole() || output.requires_grad()))
            output = alias(output);
    }
    for (auto* observer = innermost_observer; observer != nullptr; observer = observer->outer())
        observer->after(call);
    if (active_recording != nullptr) active_recording->record(call);
}

}  // namespace tilegrad::detail
