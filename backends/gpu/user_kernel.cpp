// Host calls that bring the text of a kernel for a GPU.

#include "tilegrad/backends/gpu/primitives.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/read_observer.hpp"

namespace tilegrad::detail::gpu {
namespace {

/// A kernel's arguments must fit the 1,024 bytes that every OpenCL device takes.
constexpr std::int64_t most_argument_slots = 112;

void check_kernel(const Work& work) {
    const GpuKernel& kernel = work.gpu;
    require(kernel.operands.size() == work.operands.size() && !work.operands.empty(), work.name,
            "its GPU kernel names {} operands, and the work has {}; expected a name for each, and at least one",
            kernel.operands.size(), work.operands.size());
    require(kernel.group_size >= 1 && kernel.group_size <= group_size && kernel.groups >= -1, work.name,
            "its GPU kernel has {} groups of {} threads; expected 0 or more groups of 1 to {}", kernel.groups,
            kernel.group_size, group_size);
    std::int64_t slots = std::ssize(kernel.numbers) + std::ssize(work.space);
    for (const Operand& operand : work.operands)
        slots += operand.tensor->defined() ? 2 + 2 * operand.tensor->rank() : 0;
    require(slots <= most_argument_slots, work.name,
            "its GPU kernel has {} arguments, with the shapes and strides; expected at most {}", slots,
            most_argument_slots);
}

}  // namespace

void run_on_gpu(const Task& task, const Call& /*call*/, const primitive::Host& host) {
    const Work& work = *host.work;
    const GpuKernel& kernel = work.gpu;
    check_kernel(work);
    DType dtype = DType::Bool;
    for (const Operand& operand : work.operands) {
        if (operand.tensor->defined()) dtype = promote(dtype, operand.tensor->dtype());
    }
    Launch launch(task, "", "user_kernel", compute_dtype(dtype));
    for (std::size_t i = 0; i < work.operands.size(); ++i) {
        const Tensor& x = *work.operands[i].tensor;
        const Operand::Access access = work.operands[i].access;
        // The boxes need not cover an output, whose other elements must then keep their values.
        launch.operand(kernel.operands[i], x, access == Operand::Access::Read ? access : Operand::Access::Update);
        if (!x.defined()) continue;
        if (access != Operand::Access::Write) ReadObserver::report(x);
        if (access == Operand::Access::Update) ++x.body().storage->version;
        launch.indices(kernel.operands[i], x.shape(), "_shape")
            .indices(kernel.operands[i], x.strides(), "_strides");
    }
    for (const auto& [name, value] : kernel.numbers) launch.number(name, value);
    Shape space;
    for (const Axis& axis : work.space) space.push_back(axis.length);
    const std::int64_t count = element_count(work.name, space);
    launch.body(kernel.body).indices("space", space).index("count", count);
    launch.run(kernel.groups >= 0 ? kernel.groups : ceil_div(count, kernel.group_size), kernel.group_size);
}

}  // namespace tilegrad::detail::gpu
