// The gradients of leaves, as inputs and outputs of a replay. A run takes those that it finds on the leaves and
// leaves new ones, as the function would, so code between runs may replace or drop them.
#pragma once

#include "tilegrad/program/graph/graph.hpp"

namespace tilegrad::detail {

class GradientPorts {
public:
    /// Adds a port for each gradient that the traced function takes or leaves.
    GradientPorts(Trace& trace, Ports& inputs, Ports& outputs);

    /// Gives the leaves the gradients that they had before `trace`, and lets go of them.
    static void restore(Trace& trace) noexcept;

    /// Tells later traces of the gradients that the first run will leave.
    void announce() const noexcept;
    /// Whether the function gives or takes any gradient.
    bool has_gradients() const;
    /// Marks the inputs of `graph` that a run may not find, and the steps that take them.
    void mark_optional(Graph& graph) const;

    /// Whether nothing else holds a leaf that had another owner.
    bool has_abandoned_leaf() const;
    /// Whether `check` would neither fail nor warn.
    bool is_current() const;
    /// Fails or warns if the leaves are in a state for which the function would launch other kernels.
    void check() const;
    /// Appends the gradient for each input port.
    void take(Tensors& inputs) const;
    /// Gives the leaves their gradients from the `outputs` of a run.
    void publish(Tensors& outputs) const noexcept;

private:
    struct Leaf : TracedLeaf {
        std::optional<std::size_t> input;
        bool is_local = false;  ///< It was the function's own, and starts each call without a gradient.
        bool keeps_gradient = true;
        bool is_unfrozen = false;  ///< The function itself has made it trainable, and leaves it so.
        std::optional<std::size_t> output;

        /// A leaf that is frozen now is only denied its gradient, and all else stays as the function would have it.
        bool can_freeze() const { return first_use && is_only_summed; }
        bool finds_gradient_as_traced() const {
            return first_use != GradientUse::Read || leaf.body().grad.defined() == input.has_value();
        }
        bool is_trainable_as_traced() const {
            const bool is_trainable = leaf.requires_grad();
            return was_trainable.value_or(is_trainable) == is_trainable || (!is_trainable && can_freeze());
        }
    };

    std::vector<Leaf> leaves_;
};

}  // namespace tilegrad::detail
