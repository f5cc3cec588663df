// Host calls: the one way onto the tiles, for users' kernels and for those of the other primitives.
#include "tilegrad/backends/cpu/primitives.hpp"
#include "tilegrad/backends/cpu/tiles/execute.hpp"
#include "tilegrad/backends/cpu/tiles/launch_check.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/memory.hpp"
#include "tilegrad/framework/read_observer.hpp"
#include "tilegrad/framework/record/call_record.hpp"

namespace tilegrad::detail {
namespace {

Placed place(const Work& work, std::size_t position) {
    const Operand& operand = work.operands[position];
    if (!operand.tensor->defined()) return {.access = operand.access, .box = &operand.box};
    const TensorBody& body = operand.tensor->body();
    if (operand.access != Operand::Access::Write) ReadObserver::report(*operand.tensor);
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
        require(body.dtype == compute_dtype(body.dtype), work.name,
                "operand {} is summed in {}; expected float32, float64 or int64", position, body.dtype);
    }
    if (operand.access == Operand::Access::Update) ++body.storage->version;
    return {body.data, body.dtype, operand.access, &body.shape, &body.strides, &operand.box, true};
}

/// A plan that owns all that it points into.
class PlannedKernel final : public Executable {
public:
    PlannedKernel(const Work& work, const Plan& plan, const Kernel& kernel, const DeviceOptions& device)
        : name_(work.name), plan_(plan), kernel_(kernel), device_(device), placed_(work.operands.size()) {
        plan_.name = name_;
        boxes_.reserve(work.operands.size());
        for (const Operand& operand : work.operands) boxes_.push_back(operand.box);
    }

    void run(std::span<const RecordedOperand> operands, std::byte* workspace,
             std::vector<TileUse>* tiles) override {
        for (std::size_t i = 0; i < operands.size(); ++i) {
            const RecordedOperand& operand = operands[i];
            placed_[i] = {.access = operand.access, .box = &boxes_[i]};
            if (!operand.tensor.defined()) continue;
            const TensorBody& x = operand.tensor.body();
            placed_[i] = {operand.data, x.dtype, operand.access, &x.shape, &x.strides, &boxes_[i], true};
        }
        execute(plan_, {placed_.data(), placed_.size()}, kernel_, device_, workspace, tiles);
    }

private:
    std::string name_;
    Plan plan_;
    Kernel kernel_;
    DeviceOptions device_;
    std::vector<Box> boxes_;
    SmallVector<Placed> placed_;
};

}  // namespace

void run_on_tiles(const Call& /*call*/, const primitive::Host& host) {
    const Work& work = *host.work;
    const Kernel& kernel = *host.kernel;
    require(kernel != nullptr, work.name, "its kernel for the CPU is empty; expected a callable");
    SmallVector<Placed, 10> placed;
    for (std::size_t i = 0; i < work.operands.size(); ++i) placed.push_back(place(work, i));
    const Placement operands(placed.data(), placed.size());
    const DeviceOptions& device = current_device().options();
    const Plan plan = make_plan(work, operands, device);

    const auto run_or_record = [&] {
        if (plan.tasks() == 0) return;
        const std::size_t bytes = workspace_bytes(plan, operands, device);
        if (!is_recording()) return execute(plan, operands, kernel, device, Buffer(bytes).data());
        RecordedLaunch recorded{std::make_unique<PlannedKernel>(work, plan, kernel, device), {}, bytes};
        recorded.operands.reserve(work.operands.size());
        for (const Operand& operand : work.operands)
            recorded.operands.emplace_back(*operand.tensor, operand.access);
        record_launch(std::move(recorded));
    };
    if (active_check == nullptr || is_deferring()) return run_or_record();
    active_check->run(work, plan, operands, kernel, run_or_record);
}

}  // namespace tilegrad::detail
