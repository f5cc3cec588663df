#pragma once

#include "tilegrad/backends/cpu/tiles/plan.hpp"

namespace tilegrad::detail {

struct TileUse;

/// The working memory that `execute` needs: scratch or a tile for each worker, and the partial sums.
std::size_t workspace_bytes(const Plan& plan, Placement operands, const DeviceOptions& device);

/// Deals the plan's tasks to tiles, runs them on the workers, and waits. If given, `tiles` gets what each did.
void execute(const Plan& plan, Placement operands, const Kernel& kernel, const DeviceOptions& device,
             std::byte* workspace, std::vector<TileUse>* tiles = nullptr);

/// Runs the plan's tasks one after the other on this thread, in the tensors themselves. `kernel` gets no scratch.
void execute_in_turn(Plan plan, Placement operands, const Kernel& kernel, bool backwards);

}  // namespace tilegrad::detail
