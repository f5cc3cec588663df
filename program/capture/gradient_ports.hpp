// The gradients of leaves, as inputs and outputs of a replay. A run takes those that it finds on the leaves and
// leaves new ones, as the function would, so code between runs may replace or drop them.
#pragma once

#include "tilegrad/program/capture/replay.hpp"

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
    /// The number of kernels that run only when there is a gradient to add to.
    std::size_t optional_kernel_count() const;

    /// Fails or warns if the leaves are in a state for which the function would launch other kernels.
    void check() const;
    /// Appends the gradient for each input port.
    void take(Tensors& inputs) const;
    /// Gives the leaves their gradients from the `outputs` of a run.
    void publish(Tensors& outputs) const noexcept;

private:
    struct Leaf : TracedLeaf {
        bool has_input = false;
        bool keeps_gradient = true;
        bool is_unfrozen = false;  ///< The function itself has made it trainable, and leaves it so.
        std::optional<std::size_t> output;

        /// A leaf that is frozen now is only denied its gradient, and all else stays as the function would have it.
        bool can_freeze() const { return first_use && is_only_summed; }
    };

    std::vector<Leaf> leaves_;
};

}  // namespace tilegrad::detail
