#include "tilegrad/program/capture/gradient_ports.hpp"

#include <algorithm>

#include "tilegrad/framework/warn.hpp"

namespace tilegrad::detail {

GradientPorts::GradientPorts(Trace& trace, Ports& inputs, Ports& outputs) {
    for (const TracedLeaf& traced : trace.leaves) {
        // One that only the trace holds was the function's own, and starts each call without a gradient.
        const bool is_local = traced.leaf.body().references.is_sole();
        Leaf& leaf = leaves_.emplace_back(Leaf{traced});
        leaf.earlier_gradient = leaf.placeholder = Tensor();
        leaf.has_input = traced.placeholder.defined();
        if (leaf.has_input) inputs.emplace_back(trace, traced.placeholder);
        if (!traced.first_use) continue;

        const Tensor& gradient = traced.leaf.body().grad;
        leaf.keeps_gradient =
            leaf.has_input && gradient.defined() && &gradient.body() == &traced.placeholder.body();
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

std::size_t GradientPorts::optional_kernel_count() const {
    return std::ranges::count_if(
        leaves_, [](const Leaf& leaf) { return leaf.first_use == GradientUse::Add && leaf.leaf.numel() > 0; });
}

void GradientPorts::check() const {
    for (const Leaf& leaf : leaves_) {
        const TensorBody& body = leaf.leaf.body();
        require(
            leaf.first_use != GradientUse::Read || body.grad.defined() == leaf.has_input, "Program",
            "the function reads the gradient of a leaf of shape {}, which had {} when the Program was made, and "
            "has {} now. Make the Program when the leaves have the gradients that its runs will find, or start "
            "the function with zero_grad()",
            body.shape, leaf.has_input ? "one" : "none", leaf.has_input ? "none" : "one");
        if (leaf.was_trainable.value_or(body.requires_grad) == body.requires_grad) continue;
        if (!body.requires_grad && leaf.can_freeze()) continue;
        warn("Program",
             "a parameter of shape {} has been {} since the Program was made, but its runs go on as before. Make "
             "the "
             "Program again, or call freeze() and unfreeze() at the start of its function",
             body.shape, body.requires_grad ? "unfrozen" : "frozen");
    }
}

void GradientPorts::take(Tensors& inputs) const {
    for (const Leaf& leaf : leaves_) {
        Tensor& gradient = leaf.leaf.body().grad;
        if (leaf.has_input) {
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
