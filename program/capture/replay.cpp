#include "tilegrad/program/capture/replay.hpp"

#include <algorithm>

#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/device/residency.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/region.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/program/capture/lifetimes.hpp"

namespace tilegrad::detail {
namespace {

using Origin = TracedBuffer::Origin;

Tensor new_bytes(std::size_t count) {
    return new_tensor("Program", {static_cast<std::int64_t>(count)}, DType::UInt8);
}

bool has_strides_of(const Tensor& x, const Port& port) {
    for (std::size_t axis = 0; axis < port.shape.size(); ++axis) {
        if (port.shape[axis] > 1 && x.strides()[axis] != port.strides[axis]) return false;
    }
    return true;
}

}  // namespace

Port::Port(Trace& trace, const Tensor& x)
    : buffer(trace.buffer_of(x)),
      offset(x.body().data - x.body().storage->data),
      dtype(x.dtype()),
      shape(x.shape()),
      strides(x.strides()) {}

Replay::Replay(std::vector<TracedBuffer> buffers, std::vector<RecordedCall> calls, Ports inputs, Ports outputs)
    : buffers_(std::move(buffers)),
      calls_(std::move(calls)),
      inputs_(std::move(inputs)),
      outputs_(std::move(outputs)),
      homes_(buffers_.size()),
      restored_(calls_.size()) {
    const auto is_on_gpu = [](const RecordedCall& call) {
        return std::ranges::any_of(call.launches,
                                   [](const auto& launch) { return launch.executable->is_on_gpu(); });
    };
    if (std::ranges::any_of(calls_, is_on_gpu)) batch_ = new_launch_batch();
    const Trace::Pause untraced;
    place_buffers();
}

void Replay::place_buffers() {
    for (const Port& port : outputs_) homes_[port.buffer].is_output = true;

    std::vector<Lifetime> lifetimes;
    std::vector<std::size_t> in_arena;
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
        const TracedBuffer& buffer = buffers_[i];
        Home& home = homes_[i];
        if (buffer.origin == Origin::Outside && buffer.is_used) captured_[buffer.storage] = i;
        if (buffer.origin == Origin::Host && buffer.is_written) {
            restored_[buffer.first_call].push_back(i);
        } else if (buffer.is_input || buffer.kept.defined()) {
            if (!buffer.is_input) home = {buffer.kept.body().storage->data, buffer.kept};
            home.is_output = false;
            if (buffer.is_written && !buffer.is_input) written_in_place_.push_back(i);
            continue;
        }
        if (home.is_output || !buffer.is_used) continue;
        if (batch_ && (buffer.is_used_on_host || buffer.origin == Origin::Host)) {
            // A storage moves whole, and the arena must stay on the GPU.
            home.owner = new_bytes(buffer.bytes);
            home.data = home.owner.body().data;
            continue;
        }
        in_arena.push_back(i);
        lifetimes.push_back({buffer.bytes, buffer.first_launch, buffer.last_launch});
    }
    std::vector<RecordedLaunch*> launches;
    for (RecordedCall& call : calls_) {
        for (RecordedLaunch& launch : call.launches) {
            lifetimes.push_back({launch.workspace_bytes, launches.size(), launches.size()});
            launches.push_back(&launch);
        }
    }

    arena_bytes_ = assign_offsets(lifetimes);
    arena_ = new_bytes(arena_bytes_);
    std::byte* const arena = arena_.body().data;
    for (std::size_t i = 0; i < in_arena.size(); ++i) homes_[in_arena[i]] = {arena + lifetimes[i].offset, arena_};
    for (std::size_t i = 0; i < launches.size(); ++i)
        launches[i]->workspace = arena + lifetimes[in_arena.size() + i].offset;
}

bool Replay::uses_trained_data() const {
    return std::ranges::any_of(captured_, [](const auto& known) { return known.first->is_trained.load(); });
}

void Replay::require_current() const {
    for (const auto& [storage, buffer] : captured_) {
        require(!storage->is_superseded, "Program",
                "a tensor that it captured has been converted with Module::to since, so it would run on the old "
                "weights; make the Program again");
    }
}

void Replay::bind_input(const Port& port, const Tensor& given) {
    Home& home = homes_[port.buffer];
    home = {nullptr, given};
    if (!given.defined()) return;
    if (buffers_[port.buffer].is_written) note_write("Program", given);
    // A GPU's kernels were chosen for an input that starts its storage, and may load several elements at once.
    const bool is_misaligned = batch_ && (given.body().data - given.body().storage->data) % gpu_alignment != 0;
    if (is_misaligned || !has_strides_of(given, port)) {
        home.owner = new_tensor("Program", port.shape, port.dtype, memory_order(port.shape, port.strides));
        home.is_copy = true;
        copy("copy", given, home.owner);
    }
    home.data = home.owner.body().data;
}

bool Replay::conflicts(std::size_t a, std::size_t b) const {
    if (!buffers_[a].is_written && !buffers_[b].is_written) return false;
    if (homes_[a].is_copy || homes_[b].is_copy) return true;
    const auto clash = [this](const RecordedOperand& x, const RecordedOperand& y) {
        if (x.access == Operand::Access::Read && y.access == Operand::Access::Read) return false;
        const TensorBody& first = x.tensor.body();
        const TensorBody& second = y.tensor.body();
        const Region left(homes_[x.buffer].data + x.offset, first.dtype, first.shape, first.strides);
        const Region right(homes_[y.buffer].data + y.offset, second.dtype, second.shape, second.strides);
        const bool are_same =
            left.address == right.address && first.shape == second.shape && first.strides == second.strides;
        return !are_same && may_overlap(left, right);
    };
    for (const RecordedCall& call : calls_) {
        for (const RecordedLaunch& launch : call.launches) {
            for (const RecordedOperand& x : launch.operands) {
                for (const RecordedOperand& y : launch.operands) {
                    if (x.tensor.defined() && y.tensor.defined() && x.buffer == a && y.buffer == b && clash(x, y))
                        return true;
                }
            }
        }
    }
    return false;
}

void Replay::require_no_conflicts(const Tensors& inputs) const {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (!inputs[i].defined()) continue;
        const std::size_t own = inputs_[i].buffer;
        const auto captured = captured_.find(inputs[i].body().storage);
        bool has_conflict = captured != captured_.end() && conflicts(own, captured->second);
        for (std::size_t other = 0; buffers_[own].is_written && other < inputs.size(); ++other) {
            has_conflict |= other != i && inputs[other].defined() && may_overlap(inputs[i], inputs[other]) &&
                            conflicts(own, inputs_[other].buffer);
        }
        require(!has_conflict, "Program",
                "an input of shape {} shares memory with another tensor of the run, and the function writes one of "
                "them; pass its clone()",
                inputs[i].shape());
    }
}

bool Replay::bind_operands(RecordedCall& call) const {
    for (RecordedLaunch& launch : call.launches) {
        for (RecordedOperand& operand : launch.operands) {
            if (!operand.tensor.defined()) continue;
            const Home& home = homes_[operand.buffer];
            if (!home.owner.defined()) return false;
            operand.data = home.data + operand.offset;
            operand.storage = home.owner.body().storage;
        }
    }
    return true;
}

void Replay::run_calls() {
    // A profiler times each launch by itself.
    LaunchBatch* const batch = is_recording() ? nullptr : batch_.get();
    for (std::size_t i = 0; i < calls_.size(); ++i) {
        for (const std::size_t buffer : restored_[i]) {
            homes_[buffer].owner.body().storage->residency = Residency::Host;
            std::copy_n(buffers_[buffer].kept.body().storage->data, buffers_[buffer].bytes, homes_[buffer].data);
        }
        if (!bind_operands(calls_[i])) continue;
        if (batch == nullptr) {
            calls_[i].run();
        } else {
            for (RecordedLaunch& launch : calls_[i].launches) batch->run(launch);
        }
    }
    if (batch != nullptr) batch->flush();
}

Tensors Replay::output_handles() const {
    Tensors results;
    results.reserve(outputs_.size());
    for (const Port& port : outputs_) {
        const Home& home = homes_[port.buffer];
        Storage* storage = home.owner.body().storage;
        results.push_back(adopt_storage(storage, home.data + port.offset, port.dtype, port.shape, port.strides));
        storage->references.retain();
    }
    return results;
}

Tensors Replay::run(const Tensors& inputs) {
    struct LetsGoOfInputs {
        Replay& replay;
        ~LetsGoOfInputs() {
            for (const Port& port : replay.inputs_) replay.homes_[port.buffer].owner = Tensor();
        }
    } const at_end{*this};
    for (const Port& port : outputs_) {
        Home& home = homes_[port.buffer];
        // The last run's memory serves again, unless the caller still has that output.
        if (!home.is_output || (home.owner.defined() && is_sole_owner(home.owner))) continue;
        home.owner = new_bytes(buffers_[port.buffer].bytes);
        home.data = home.owner.body().data;
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) bind_input(inputs_[i], inputs[i]);
    require_no_conflicts(inputs);
    // Made first, so that a run which has changed the weights does not fail for lack of a handle.
    Tensors results = output_handles();
    for (const std::size_t buffer : written_in_place_) ++homes_[buffer].owner.body().storage->version;
    run_calls();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        const Home& home = homes_[inputs_[i].buffer];
        if (home.is_copy && buffers_[inputs_[i].buffer].is_written) copy("copy", home.owner, inputs[i]);
    }
    return results;
}

}  // namespace tilegrad::detail
