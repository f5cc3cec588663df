#pragma once

#include "tilegrad/framework/device/plan.hpp"

namespace tilegrad::detail {

/// The working memory that `execute` needs: scratch or a tile for each worker, and the partial sums.
std::size_t workspace_bytes(const Plan& plan, Placement operands, const DeviceOptions& device);

/// Deals the plan's tasks to tiles, runs them on the workers, and waits.
void execute(const Plan& plan, Placement operands, const Kernel& kernel, const DeviceOptions& device,
             std::byte* workspace);

}  // namespace tilegrad::detail
