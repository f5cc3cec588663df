#include "tilegrad/framework/record/trace.hpp"

#include "tilegrad/framework/random_word.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/framework/warn.hpp"

namespace tilegrad::detail {

using Origin = TracedBuffer::Origin;

Trace::Trace() : CallRecorder(Mode::Capture) {
    require(active_trace == nullptr, "Program", "a program cannot be made while another is traced; make it before");
    active_trace = this;
    ++running_traces;
}

Trace::~Trace() {
    for (const TracedBuffer& buffer : buffers) {
        if (buffer.origin != Origin::Outside && buffer.storage != nullptr)
            delete std::exchange(buffer.storage->on_release, nullptr);
    }
    active_trace = nullptr;
    --running_traces;
}

Trace::Pause::Pause() : paused_(std::exchange(active_trace, nullptr)) {
    if (paused_ != nullptr) paused_->set_mode(Mode::Paused);
}

Trace::Pause::~Pause() {
    active_trace = paused_;
    if (paused_ != nullptr) paused_->set_mode(Mode::Capture);
}

std::size_t Trace::buffer_of(const Tensor& x) {
    Storage* storage = x.body().storage;
    if (const auto known = positions_.find(storage); known != positions_.end()) return known->second;
    buffers.push_back({Origin::Outside, storage->bytes, storage, alias(x)});
    return positions_[storage] = buffers.size() - 1;
}

[[gnu::noinline]] void Trace::note_new_storage(Storage& storage) {
    const std::size_t position = buffers.size();
    auto forget = std::make_unique<std::function<void()>>(
        [this, position] { positions_.erase(std::exchange(buffers[position].storage, nullptr)); });
    buffers.push_back({Origin::Kernels, storage.bytes, &storage, Tensor()});
    storage.on_release = forget.release();
    positions_[&storage] = position;
}

Tensor Trace::stand_in(const RecordedOperand& operand) {
    if (!operand.tensor.defined()) return {};
    Storage* storage = Storage::allocate(buffers[operand.buffer].bytes);
    positions_[storage] = operand.buffer;
    const Tensor& model = operand.tensor;
    return adopt_storage(storage, storage->data + operand.offset, model.dtype(), model.shape(), model.strides());
}

void Trace::record(RecordedCall& call) {
    const auto name_buffer = [this](RecordedOperand& operand) {
        const Tensor x = operand.tensor;
        operand.buffer = buffer_of(x);
        operand.offset = operand.data - x.body().storage->data;
        Tensor description = adopt_storage(nullptr, nullptr, x.dtype(), x.shape(), x.strides());
        // Not by assignment, which the trace would take for the function's own.
        std::destroy_at(&operand.tensor);
        std::construct_at(&operand.tensor, std::move(description));
    };
    for (RecordedLaunch& launch : call.launches) {
        for (RecordedOperand& operand : launch.operands) {
            if (!operand.tensor.defined()) continue;
            name_buffer(operand);
            TracedBuffer& buffer = buffers[operand.buffer];
            if (!std::exchange(buffer.is_used, true)) buffer.first_call = calls.size();
            buffer.is_written |= operand.access != Operand::Access::Read;
        }
    }
    for (RecordedOperand& operand : call.operands) {
        if (operand.tensor.defined()) name_buffer(operand);
    }
    call.device = current_device();
    calls.push_back(std::move(call));
}

bool Trace::is_hosts(const Tensor& x, bool writes) {
    const TracedBuffer& buffer = buffers[buffer_of(x)];
    return buffer.origin != Origin::Outside && !buffer.is_input && !(writes ? buffer.is_used : buffer.is_written);
}

void Trace::note_host_access(const Tensor& x, bool writes) {
    require(is_hosts(x, writes), "Program",
            "the values of a tensor ({} {}) were {} during the trace, but the function runs only once, and without "
            "values. Return the tensor as an output, and use item(), to_vector(), data() or printing after run()",
            x.dtype(), x.shape(), writes ? "written from the host" : "read");
    if (!writes) return;
    TracedBuffer& buffer = buffers[buffer_of(x)];
    buffer.origin = Origin::Host;
    buffer.kept = alias(x);
}

bool Trace::is_outside(const Tensor& x) const {
    const auto known = positions_.find(x.body().storage);
    return known == positions_.end() || buffers[known->second].origin == Origin::Outside;
}

TracedLeaf& Trace::leaf_of(const Tensor& x) {
    if (const auto known = leaf_positions_.find(&x.body()); known != leaf_positions_.end())
        return leaves[known->second];
    leaves.push_back({x});
    return leaves[leaf_positions_[&x.body()] = leaves.size() - 1];
}

Tensor Trace::note_gradient(const Tensor& leaf, GradientUse use) {
    if (!is_outside(leaf)) return {};
    TracedLeaf& traced = leaf_of(leaf);
    traced.is_only_summed &= use == GradientUse::Add || use == GradientUse::Drop;
    traced.is_dropped |= use == GradientUse::Drop;
    if (traced.first_use) return {};
    TensorBody& body = leaf.body();
    if (use == GradientUse::Add || (use == GradientUse::Read && (body.grad.defined() || body.awaits_program))) {
        traced.placeholder = new_tensor_like(leaf, leaf.dtype());
        note_input(traced.placeholder);
    }
    traced.first_use = use;
    traced.earlier_gradient = std::move(body.grad);
    if (use == GradientUse::Add) return traced.placeholder;
    body.grad = traced.placeholder;
    return {};
}

void Trace::note_trainability(const Tensor& x) {
    if (x.body().is_declared && is_outside(x) && meets_first(&x.body()))
        leaf_of(x).was_trainable = x.requires_grad();
}

void Trace::note_flag(const std::shared_ptr<const bool>& flag, std::string warning) {
    if (!meets_first(flag.get())) return;
    guards.push_back({[flag, traced = *flag] { return *flag == traced; },
                      [warning = std::move(warning)] { warn("Program", "{}", warning); }});
}

// NOLINTNEXTLINE(bugprone-exception-escape): only an undefined tensor would throw, and none is asked
void Trace::note_assignment(const Tensor& target, const Tensor& value) noexcept {
    const auto captured_data = [this](const Tensor& x) {
        return x.defined() && is_outside(x) ? reinterpret_cast<std::uintptr_t>(x.body().data) : 0;
    };
    const std::uint64_t earlier = captured_data(target);
    const std::uint64_t later = captured_data(value);
    // The last step of std::swap fills the handle that the step before has emptied.
    const bool ends_swap = &target == last_moved_from_ && !target.defined();
    last_moved_from_ = later != 0 ? &value : nullptr;
    if (later == 0 || (earlier == 0 && !ends_swap)) return;
    // A view of another shape, as from reshape, cannot take the place of a captured tensor in call after call.
    if (later == earlier && (target.shape() != value.shape() || target.strides() == value.strides())) return;
    assignments = random_word(random_word(assignments, earlier), later);
    for (const std::int64_t stride : value.strides()) assignments = random_word(assignments, std::uint64_t(stride));
}

void note_assignment(const Tensor& target, const Tensor& value) noexcept {
    if (active_trace != nullptr) active_trace->note_assignment(target, value);
}

}  // namespace tilegrad::detail
