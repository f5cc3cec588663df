#include "tilegrad/framework/launch_queue.hpp"

#include <algorithm>

#include "tilegrad/framework/device/execute.hpp"
#include "tilegrad/framework/memory.hpp"

namespace tilegrad::detail {

LaunchQueue::LaunchQueue() : outer_(std::exchange(active_queue, this)) {}

LaunchQueue::~LaunchQueue() { active_queue = outer_; }

void LaunchQueue::add(const Work& work, const Plan& plan, Placement operands, const Kernel& kernel) {
    Launch launch{plan, kernel, {operands.begin(), operands.end()}};
    launch.operands.reserve(operands.size());
    for (std::size_t i = 0; i < operands.size(); ++i) {
        launch.placed[i].box = &launch.operands.emplace_back(*work.operands[i].tensor, work.operands[i].box).second;
    }
    // A launch that the list copied as it grew would point into the old one.
    static_assert(std::is_nothrow_move_constructible_v<Launch>);
    launches_.push_back(std::move(launch));
    workspace_bytes_ = std::max(workspace_bytes_, workspace_bytes(plan, operands, current_device().options()));
}

void LaunchQueue::run() {
    const Buffer workspace(workspace_bytes_);
    for (const Launch& launch : launches_) {
        execute(launch.plan, {launch.placed.data(), launch.placed.size()}, launch.kernel,
                current_device().options(), workspace.data());
    }
    for (const RowCall& call : row_calls_) call.kernel(call.rows, call.count, call.constants);
}

}  // namespace tilegrad::detail
