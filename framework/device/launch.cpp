#include "tilegrad/framework/device/launch.hpp"

#include "tilegrad/framework/device/execute.hpp"
#include "tilegrad/framework/device/launch_check.hpp"
#include "tilegrad/framework/device/trace.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/launch_queue.hpp"
#include "tilegrad/framework/memory.hpp"
#include "tilegrad/framework/read_observer.hpp"

namespace tilegrad {
namespace {

using detail::require;

detail::Placed place(const Work& work, std::size_t position) {
    const Operand& operand = work.operands[position];
    if (!operand.tensor->defined()) return {.access = operand.access, .box = &operand.box};
    const detail::TensorBody& body = operand.tensor->body();
    if (operand.access != Operand::Access::Write) detail::ReadObserver::report(*operand.tensor);
    const int axes = static_cast<int>(work.space.size());
    require(
        operand.box.empty() ? std::ssize(body.shape) <= axes : operand.box.size() == body.shape.size(), work.name,
        "operand {} has shape {}, but its box has {} reaches in a space of {} axes; expected one reach per axis",
        position, body.shape, operand.box.size(), axes);
    for (const Reach& reach : operand.box) {
        require(reach.axis() < axes, work.name, "operand {} follows axis {} of a space with {} axes", position,
                reach.axis(), axes);
    }
    if (operand.access == Operand::Access::Sum) {
        require(body.dtype == detail::compute_dtype(body.dtype), work.name,
                "operand {} is summed in {}; expected float32, float64 or int64", position, body.dtype);
    }
    if (operand.access == Operand::Access::Update) ++body.storage->version;
    return {body.data, body.dtype, operand.access, &body.shape, &body.strides, &operand.box, true};
}

}  // namespace

void launch(const Work& work, const Kernel& kernel) {
    SmallVector<detail::Placed, 10> placed;
    for (std::size_t i = 0; i < work.operands.size(); ++i) placed.push_back(place(work, i));
    const detail::Placement operands(placed.data(), placed.size());
    const DeviceOptions& device = current_device().options();
    const detail::Plan plan = detail::make_plan(work, operands, device);
    if (detail::active_trace != nullptr)
        return detail::active_trace->note_launch(work, plan, operands, kernel, device);
    if (detail::active_queue != nullptr) return detail::active_queue->add(work, plan, operands, kernel);
    if (detail::active_check != nullptr) return detail::active_check->run(work, plan, operands, kernel);
    const detail::Buffer workspace(detail::workspace_bytes(plan, operands, device));
    detail::execute(plan, operands, kernel, device, workspace.data());
}

}  // namespace tilegrad
