#include "tilegrad/framework/device/trace.hpp"

#include "tilegrad/framework/device/execute.hpp"
#include "tilegrad/framework/fail.hpp"

namespace tilegrad::detail {

using Origin = TracedBuffer::Origin;

Trace::Trace() {
    require(active_trace == nullptr, "Program", "a program cannot be made while another is traced; make it before");
    active_trace = this;
    ++launch_watchers;
}

Trace::~Trace() {
    for (const TracedBuffer& buffer : buffers) {
        if (buffer.origin != Origin::Outside && buffer.storage != nullptr) buffer.storage->on_release = nullptr;
    }
    active_trace = nullptr;
    --launch_watchers;
}

std::size_t Trace::buffer_of(const Tensor& x) {
    Storage* storage = x.body().storage;
    if (const auto known = positions_.find(storage); known != positions_.end()) return known->second;
    buffers.push_back({Origin::Outside, storage->bytes, storage, x.detach()});
    return positions_[storage] = buffers.size() - 1;
}

void Trace::note_new_storage(Storage& storage) {
    const std::size_t position = buffers.size();
    buffers.push_back({Origin::Kernels, storage.bytes, &storage, Tensor()});
    storage.on_release = [this, position] { positions_.erase(std::exchange(buffers[position].storage, nullptr)); };
    positions_[&storage] = position;
}

void Trace::note_launch(const Work& work, const Plan& plan, Placement operands, const Kernel& kernel,
                        const DeviceOptions& device) {
    if (plan.tasks() == 0) return;
    TracedLaunch launch{std::string(work.name), plan, device, kernel, {}, workspace_bytes(plan, operands, device)};
    for (std::size_t i = 0; i < operands.size(); ++i) {
        TracedOperand& operand = launch.operands.emplace_back(TracedOperand{.placed = operands[i]});
        if (!operand.placed.defined) continue;
        const Tensor& x = *work.operands[i].tensor;
        operand = {buffer_of(x),        x.body().data - x.body().storage->data, operands[i], x.shape(), x.strides(),
                   work.operands[i].box};
        TracedBuffer& buffer = buffers[operand.buffer];
        if (!std::exchange(buffer.is_used, true)) buffer.first_launch = launches.size();
        buffer.last_launch = launches.size();
        buffer.is_written |= operand.placed.access != Operand::Access::Read;
    }
    launches.push_back(std::move(launch));
}

void Trace::note_host_access(const Tensor& x, bool writes) {
    TracedBuffer& buffer = buffers[buffer_of(x)];
    const bool is_hosts =
        buffer.origin != Origin::Outside && !buffer.is_input && !(writes ? buffer.is_used : buffer.is_written);
    require(is_hosts, "Program",
            "the values of a tensor ({} {}) were {} during the trace, but the function runs only once, and without "
            "values. Return the tensor as an output, and use item(), to_vector(), data() or printing after run()",
            x.dtype(), x.shape(), writes ? "written from the host" : "read");
    if (!writes) return;
    buffer.origin = Origin::Host;
    buffer.kept = x.detach();
}

void Trace::note_gradient_change(const Tensor& leaf, bool replaces) {
    if (buffers[buffer_of(leaf)].origin != Origin::Outside) return;
    const Tensor& gradient = leaf.body().grad;
    const Storage* before = gradient.defined() ? gradient.body().storage : nullptr;
    // A gradient from before the trace that a kernel has used is not simply replaced: the replays would need it
    // too.
    const auto known = positions_.find(before);
    const bool is_needed = known != positions_.end() && buffers[known->second].is_used;
    gradient_changes.try_emplace(&leaf.body(), GradientChange{leaf, before, replaces && !is_needed});
}

}  // namespace tilegrad::detail
