// The ways in which kernels deal elements to threads. Each has its other half in kernels/.
#pragma once

#include "tilegrad/backends/gpu/runtime/launch.hpp"
#include "tilegrad/framework/primitives/window.hpp"

namespace tilegrad::detail::gpu {

struct NamedOperand {
    std::string_view name;
    const Tensor* tensor;
    Operand::Access access;
};
using NamedOperands = SmallVector<NamedOperand, 8>;

/// Runs `launch` with a thread for each element of the last operand, or for each pack of `W`, in its order in
/// memory. The others broadcast to it. Undefined tensors are allowed. See FOR_ELEMENTS in prelude.cl.
void run_elementwise(Launch& launch, std::string_view op, const NamedOperands& operands);

/// Threads that share the lines of (outer, length, inner): a few lanes for each. See lanes.cl.
class Lanes {
public:
    /// With `in_parts`, a few long lines are dealt to several groups each.
    Lanes(std::int64_t outer, std::int64_t length, std::int64_t inner, bool in_parts = false);

    std::int64_t parts() const { return parts_; }
    void run(Launch& launch) const;

private:
    std::int64_t lines_;
    std::int64_t length_;
    std::int64_t inner_;
    std::int64_t lanes_;
    std::int64_t parts_ = 1;
};

/// Runs `launch` with a thread for each element of a contiguous (plane, depth, height, width, channel), or for `W`
/// channels or planes of it. `sources` are the elements in a plane of what it reads. See FOR_PIXELS in windows.cl.
void run_on_pixels(Launch& launch, const Shape& target, std::int64_t sources, bool is_aligned);

/// Describes the last three axes of windows, for WINDOW_AXIS in windows.cl. Missing ones have length 1.
void add_window(Launch& launch, const std::array<WindowAxis, 3>& window);

}  // namespace tilegrad::detail::gpu
