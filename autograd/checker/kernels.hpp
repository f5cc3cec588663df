// Running a function, forward and backward, with every kernel on trial.
#pragma once

#include <map>

#include "tilegrad/autograd/case_report.hpp"
#include "tilegrad/autograd/checker/culprit.hpp"
#include "tilegrad/backends/cpu/tiles/trials.hpp"

namespace tilegrad::detail::checker {

/// An output or a gradient.
struct Result {
    std::string name;
    Tensor value;
    bool is_gradient = false;
};

/// What `check_kernels` found.
struct KernelVerdict {
    std::vector<Result> results;  ///< The outputs, and then the gradients for a random upstream gradient.
    std::map<std::string, std::int64_t> blocks;  ///< As in CaseReport.
    std::string fault;                           ///< Empty if the kernels are right.
    bool in_backward = false;
    Culprit culprit;

    /// Adds `blocks` to `report`, and a failed case with `name` if there is a fault. Returns whether there is one.
    bool report_to(CaseReport& report, const std::string& name) const;
};

/// Adds the counts of one run to those of `report`.
void add_blocks(const std::map<std::string, std::int64_t>& blocks, CaseReport& report);

/// Tries the kernels of `function` and of its derivatives up to `order`, which may be 0, on the current device.
/// Errors other than the faults of kernels reach the caller.
KernelVerdict check_kernels(const MultiFunction& function, const std::vector<Argument>& arguments,
                            RandomState random, int order, TrialOptions options);

/// The results alone, without any trials.
std::vector<Result> results_of(const MultiFunction& function, const std::vector<Argument>& arguments,
                               RandomState random);

}  // namespace tilegrad::detail::checker
