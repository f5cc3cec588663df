#include "tilegrad/backends/cpu/tiles/planned_kernel.hpp"

#include "tilegrad/backends/cpu/tiles/execute.hpp"

namespace tilegrad::detail {

PlannedKernel::PlannedKernel(Plan plan, std::vector<Box> boxes, Kernel kernel, const DeviceOptions& device,
                             double cost)
    : name_(plan.name),
      plan_(std::move(plan)),
      boxes_(std::move(boxes)),
      kernel_(std::move(kernel)),
      device_(device),
      cost_(cost),
      placed_(boxes_.size()) {
    plan_.name = name_;
}

Placement PlannedKernel::place(std::span<const RecordedOperand> operands) {
    for (std::size_t i = 0; i < operands.size(); ++i) {
        const RecordedOperand& operand = operands[i];
        placed_[i] = {.access = operand.access, .box = &boxes_[i]};
        if (!operand.tensor.defined()) continue;
        const TensorBody& x = operand.tensor.body();
        placed_[i] = {operand.data, x.dtype, operand.access, &x.shape, &x.strides, &boxes_[i], true};
    }
    return {placed_.data(), placed_.size()};
}

void PlannedKernel::run(std::span<const RecordedOperand> operands, std::byte* workspace,
                        std::vector<TileUse>* tiles) {
    execute(plan_, place(operands), kernel_, device_, workspace, tiles);
}

}  // namespace tilegrad::detail
