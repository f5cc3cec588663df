// A block on an isolated tile: exchange, compute, exchange.
#pragma once

#include "tilegrad/backends/cpu/tiles/plan.hpp"

namespace tilegrad::detail {

/// The shape of a tile's copy of the box. A broadcast axis is copied once.
Shape distinct_shape(const View& view);
/// The strides of that copy, which keeps the order of the axes in memory and closes the gaps.
Ints copy_strides(const Placed& operand, const View& view);
/// The bytes that it takes.
std::size_t box_bytes(const View& view);
/// The bytes that a copy of the whole operand takes; 0 for an undefined tensor.
std::size_t whole_bytes(const Placed& operand);

/// Whether a block needs the earlier values of an operand.
constexpr bool is_copied_in(Operand::Access access, bool first_stage) {
    return access == Operand::Access::Read || access == Operand::Access::Update || !first_stage;
}

/// The memory that `run_isolated` needs for any block of `plan`.
std::size_t isolation_bytes(const Plan& plan, Placement operands, const DeviceOptions& device);

/// Runs `kernel` on copies of the block's boxes, which it makes in `block.scratch`, and copies the outputs back.
///
/// Whatever else the kernel can reach reads as NaN, so a halo that is too small shows in the results. A write
/// next to a box fails.
void run_isolated(const Plan& plan, Placement operands, const Block& block, const Kernel& kernel);

}  // namespace tilegrad::detail
