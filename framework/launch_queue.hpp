// Running several kernels as one: all of them, or none.
#pragma once

#include <vector>

#include "tilegrad/framework/device/plan.hpp"
#include "tilegrad/framework/pointwise.hpp"

namespace tilegrad::detail {

/// One call of a row kernel on whole tensors.
struct RowCall {
    RowKernel kernel;
    void* rows[max_row_operands];
    std::int64_t count;
    const double* constants;
};

/// While it lives, this thread's `launch` and `update_rows` check and plan their kernels, but leave them to `run`.
///
/// Whatever can fail for lack of memory has then happened before the first element is written.
class LaunchQueue {
public:
    LaunchQueue();
    LaunchQueue(const LaunchQueue&) = delete;
    LaunchQueue& operator=(const LaunchQueue&) = delete;
    ~LaunchQueue();

    void add(const Work& work, const Plan& plan, Placement operands, const Kernel& kernel);
    /// The caller keeps the rows and the constants alive.
    void add(const RowCall& call) { row_calls_.push_back(call); }

    /// Runs the launches in their order, then the row calls.
    void run();

private:
    struct Launch {
        Plan plan;
        Kernel kernel;
        SmallVector<Placed> placed;
        std::vector<std::pair<Tensor, Box>> operands;  ///< What `placed` points into.
    };

    LaunchQueue* outer_;
    std::vector<Launch> launches_;
    SmallVector<RowCall, 16> row_calls_;
    std::size_t workspace_bytes_ = 0;
};

inline constinit thread_local LaunchQueue* active_queue = nullptr;

}  // namespace tilegrad::detail
