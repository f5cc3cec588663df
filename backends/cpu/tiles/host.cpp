// Host calls: the one way onto the tiles, for users' kernels and for those of the other primitives.
#include <map>

#include "tilegrad/backends/cpu/primitives.hpp"
#include "tilegrad/backends/cpu/tiles/execute.hpp"
#include "tilegrad/backends/cpu/tiles/isolation.hpp"
#include "tilegrad/backends/cpu/tiles/launch_check.hpp"
#include "tilegrad/backends/cpu/tiles/planned_kernel.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/memory.hpp"
#include "tilegrad/framework/read_observer.hpp"
#include "tilegrad/framework/record/trace.hpp"

namespace tilegrad::detail {
namespace {

Placed place(const Work& work, std::size_t position) {
    const Operand& operand = work.operands[position];
    if (!operand.tensor->defined()) return {.access = operand.access, .box = &operand.box};
    const TensorBody& body = operand.tensor->body();
    if (operand.access != Operand::Access::Write) ReadObserver::report(*operand.tensor);
    const int axes = static_cast<int>(work.space.size());
    require(operand.box.empty() ? std::ssize(body.shape) <= axes : operand.box.size() == body.shape.size(),
            work.name,
            "operand {} has shape {}, but the size of its box is {}; expected {}, one Reach for each axis of the "
            "operand",
            position, body.shape, operand.box.size(), body.shape.size());
    for (const Reach& reach : operand.box) {
        require(reach.axis() < axes, work.name, "operand {} follows axis {} of a space with {} axes", position,
                reach.axis(), axes);
    }
    if (operand.access == Operand::Access::Sum) {
        require(body.dtype == compute_dtype(body.dtype), work.name,
                "operand {} is summed in {}; expected float32, float64 or int64", position, body.dtype);
    }
    if (operand.access == Operand::Access::Update) ++body.storage->version;
    return {body.data, body.dtype, operand.access, &body.shape, &body.strides, &operand.box, true};
}

std::shared_ptr<Executable> planned(const Work& work, const Plan& plan, const Kernel& kernel,
                                    const DeviceOptions& device) {
    std::vector<Box> boxes;
    boxes.reserve(work.operands.size());
    for (const Operand& operand : work.operands) boxes.push_back(operand.box);
    double cost = work.cost;
    for (const Axis& axis : work.space) cost *= static_cast<double>(axis.length);
    return std::make_shared<PlannedKernel>(plan, std::move(boxes), kernel, device, cost);
}

/// Eager code has no plan of its memory, so all that can be said is whether one kernel fits.
void require_operands_fit(const Work& work, Placement operands, std::size_t memory) {
    std::map<const std::byte*, std::size_t> by_address;
    for (const Placed& operand : operands)
        by_address[operand.data] = std::max(by_address[operand.data], whole_bytes(operand));
    std::size_t bytes = 0;
    for (const auto& [address, own] : by_address) bytes += own;
    require(bytes <= memory, work.name, "its operands take {} bytes, but the device's memory has {}", bytes,
            memory);
}

}  // namespace

void run_on_tiles(const Call& /*call*/, const primitive::Host& host) {
    const Work& work = *host.work;
    const Kernel& kernel = *host.kernel;
    require(kernel != nullptr, work.name, "its kernel for the CPU is empty; expected a callable");
    SmallVector<Placed, 10> placed;
    for (std::size_t i = 0; i < work.operands.size(); ++i) placed.push_back(place(work, i));
    const Placement operands(placed.data(), placed.size());
    const DeviceOptions& device = current_device().options();
    if (device.memory > 0 && active_trace == nullptr) require_operands_fit(work, operands, device.memory);
    const Plan plan = make_plan(work, operands, device);

    const auto run_or_record = [&] {
        if (plan.tasks() == 0) return;
        const std::size_t bytes = workspace_bytes(plan, operands, device);
        if (!is_recording()) return execute(plan, operands, kernel, device, Buffer(bytes).data());
        RecordedLaunch recorded{planned(work, plan, kernel, device), {}, bytes};
        recorded.may_write_in_place = host.promise == KernelPromise::InPlace;
        recorded.operands.reserve(work.operands.size());
        for (const Operand& operand : work.operands)
            recorded.operands.emplace_back(*operand.tensor, operand.access);
        record_launch(std::move(recorded));
    };
    if (active_check == nullptr || is_deferring()) return run_or_record();
    active_check->run(work, plan, operands, kernel, run_or_record);
}

}  // namespace tilegrad::detail
