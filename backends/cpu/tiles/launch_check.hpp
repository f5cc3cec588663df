// Checking every kernel that a thread launches.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tilegrad/backends/cpu/tiles/trials.hpp"

namespace tilegrad::detail {

/// While it lives, each of this thread's launches goes through `try_kernel`, and has its usual results.
///
/// A fault leaves `launch` as a plain Error, so that the modules on the way add their path to it.
class LaunchCheck {
public:
    explicit LaunchCheck(TrialOptions options);
    LaunchCheck(const LaunchCheck&) = delete;
    LaunchCheck& operator=(const LaunchCheck&) = delete;
    ~LaunchCheck();

    /// Tries `kernel`, and then has `run_as_usual` give its results.
    void run(const Work& work, const Plan& plan, Placement operands, const Kernel& kernel,
             const std::function<void()>& run_as_usual);

    /// Fails if `result` holds memory that nothing has written, or a NaN that may come from there.
    void require_written(const std::string& name, const Tensor& result);

    std::map<const Storage*, std::string> names;  ///< What messages call some tensors.
    std::map<std::string, std::int64_t> blocks;   ///< For each kernel of several points, its finest cut.
    std::string fault;                            ///< The first that was found.

private:
    /// An output that the boxes of a launch did not cover. A later launch may write the rest.
    struct PartlyWritten {
        std::string kernel;
        std::string label;
        Tensor tensor;
    };

    [[noreturn]] void report(std::string_view subject, const std::string& text);

    TrialOptions options_;
    LaunchCheck* outer_;
    std::vector<PartlyWritten> partly_written_;
};

inline constinit thread_local LaunchCheck* active_check = nullptr;

}  // namespace tilegrad::detail
