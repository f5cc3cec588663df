#include "tilegrad/program/capture/gradient_ports.hpp"

#include <algorithm>

#include "tilegrad/framework/warn.hpp"

namespace tilegrad::detail {

GradientPorts::GradientPorts(Trace& trace, Ports& inputs, Ports& outputs) {
    for (const TracedLeaf& traced : trace.leaves) {
        const bool is_local = traced.leaf.body().references.is_sole();
        Leaf& leaf = leaves_.emplace_back(Leaf{traced});
        leaf.is_local = is_local;
        leaf.earlier_gradient = leaf.placeholder = Tensor();
        if (traced.placeholder.defined()) {
            leaf.input = inputs.size();
            inputs.emplace_back(trace, traced.placeholder);
        }
        if (!traced.first_use) continue;

        const Tensor& gradient = traced.leaf.body().grad;
        leaf.keeps_gradient = leaf.input && gradient.defined() && &gradient.body() == &traced.placeholder.body();
        if (is_local || leaf.keeps_gradient || !gradient.defined()) continue;
        // Each run needs a constant of its own, since the user may write to the gradient.
        const bool is_constant = trace.buffers[trace.buffer_of(gradient)].origin == TracedBuffer::Origin::Host;
        leaf.output = outputs.size();
        leaf.is_unfrozen =
            !traced.was_trainable && traced.leaf.requires_grad() && trace.has_met(&traced.leaf.body());
        outputs.emplace_back(trace, is_constant ? gradient.clone() : gradient);
    }
}

void GradientPorts::restore(Trace& trace) noexcept {
    for (TracedLeaf& traced : trace.leaves) {
        if (traced.first_use) traced.leaf.body().grad = std::move(traced.earlier_gradient);
    }
    trace.leaves.clear();
}

void GradientPorts::announce() const noexcept {
    for (const Leaf& leaf : leaves_) {
        if (leaf.output && !leaf.leaf.body().grad.defined()) leaf.leaf.body().awaits_program = true;
    }
}

bool GradientPorts::has_gradients() const {
    return std::ranges::any_of(leaves_, [](const Leaf& leaf) { return leaf.first_use.has_value(); });
}

void GradientPorts::mark_optional(Graph& graph) const {
    for (const Leaf& leaf : leaves_) {
        if (leaf.first_use != GradientUse::Add) continue;
        GraphBuffer& earlier = graph.buffers[graph.inputs[*leaf.input].buffer];
        earlier.is_optional = true;
        earlier.is_expected = leaf.output.has_value();
    }
    for (Step& step : graph.steps) {
        for (const RecordedOperand& operand : step.operands())
            step.is_optional |= graph.buffers[operand.buffer].is_optional;
    }
}

bool GradientPorts::has_abandoned_leaf() const {
    return std::ranges::any_of(
        leaves_, [](const Leaf& leaf) { return !leaf.is_local && leaf.leaf.body().references.is_sole(); });
}

bool GradientPorts::is_current() const {
    return std::ranges::all_of(
        leaves_, [](const Leaf& leaf) { return leaf.finds_gradient_as_traced() && leaf.is_trainable_as_traced(); });
}

void GradientPorts::check() const {
    for (const Leaf& leaf : leaves_) {
        const TensorBody& body = leaf.leaf.body();
        require(
            leaf.finds_gradient_as_traced(), "Program",
            "the function reads the gradient of a leaf of shape {}, which had {} when the Program was made, and "
            "has {} now. Make the Program when the leaves have the gradients that its runs will find, or start "
            "the function with zero_grad()",
            body.shape, leaf.input ? "one" : "none", leaf.input ? "none" : "one");
        if (leaf.is_trainable_as_traced()) continue;
        warn("Program",
             "a parameter of shape {} has been {} since the Program was made, but its runs go on as before. Make "
             "the Program again, or call freeze() and unfreeze() at the start of its function",
             body.shape, body.requires_grad ? "unfrozen" : "frozen");
    }
}

void GradientPorts::take(Tensors& inputs) const {
    for (const Leaf& leaf : leaves_) {
        Tensor& gradient = leaf.leaf.body().grad;
        if (leaf.input) {
            inputs.push_back(gradient);
        } else if (leaf.first_use) {
            // The function drops it unread, so its memory can hold the new one.
            gradient = Tensor();
        }
    }
}

void GradientPorts::publish(Tensors& outputs) const noexcept {
    for (const Leaf& leaf : leaves_) {
        if (leaf.keeps_gradient) continue;
        TensorBody& body = leaf.leaf.body();
        body.awaits_program = false;
        // Otherwise a step after the run would pass over the gradient.
        body.requires_grad |= leaf.is_unfrozen;
        if (leaf.was_trainable.value_or(false) && !body.requires_grad && leaf.can_freeze()) {
            if (leaf.is_dropped) body.grad = Tensor();
        } else {
            body.grad = leaf.output ? std::move(outputs[*leaf.output]) : Tensor();
        }
    }
}

}  // namespace tilegrad::detail
