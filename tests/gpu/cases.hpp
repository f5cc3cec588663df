// Calls that a GPU must compute as the CPU does. The tests and gpu_check share them.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tilegrad/tilegrad.hpp"

namespace tilegrad::testing {

struct GpuCase {
    std::string name;
    /// Runs on the CPU.
    std::function<Sample()> sample;
    /// The error that passes, as a share of the largest value of a result. 0: what the dtype needs.
    double tolerance = 0;
};
using GpuCases = std::vector<GpuCase>;

/// Each sample of the registry in `dtype` and `layout`, with its first axis grown to about `elements` where the op
/// takes that.
GpuCases registry_cases(DType dtype, Layout layout, std::int64_t elements);
/// Calls that reach each kernel, and each way of dealing its work. The `large` ones need a real GPU's speed.
GpuCases kernel_cases(bool large);
/// Some steps of small models, eagerly and captured.
GpuCases training_cases();

/// What is wrong with the result and the gradients of `tried` on `device`: they differ from the CPU's, or from one
/// run to the next. Empty if nothing is.
std::string fault_on(const Device& device, const GpuCase& tried, bool runs_twice = true);

}  // namespace tilegrad::testing
