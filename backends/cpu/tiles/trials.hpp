// Trying one kernel on several cuts of its work.
#pragma once

#include <string>

#include "tilegrad/backends/cpu/tiles/plan.hpp"

namespace tilegrad::detail {

/// How the kernels of a check are tried.
struct TrialOptions {
    double tolerance = 0;     ///< A relative difference between cuts that passes, if rounding allows less.
    bool on_workers = false;  ///< One cut also runs on the device's tiles and workers, and must keep its bits.
};

/// The relative error that a right kernel stays within, in `dtype`: zero for integers.
double usual_tolerance(DType dtype);

/// Runs `kernel` on several cuts of `work`, that of `plan` among them, and leaves the outputs as they were.
/// Returns the most blocks in a cut. `labels` describe the operands.
///
/// Throws a KernelFault if the kernel leaves its boxes, if two blocks write one element, or if the results depend
/// on the cut or on memory that nothing has written.
std::int64_t try_kernel(const Work& work, const Plan& plan, Placement operands, const Kernel& kernel,
                        std::span<const std::string> labels, TrialOptions options);

}  // namespace tilegrad::detail
