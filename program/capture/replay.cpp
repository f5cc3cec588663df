#include "tilegrad/program/capture/replay.hpp"

#include <algorithm>

#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/device/residency.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/region.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

using BufferKind = GraphBuffer::Kind;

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

void Replay::Home::move_to(Tensor x, std::byte* start) {
    owner = std::move(x);
    data = start;
    storage = owner.defined() ? owner.body().storage : nullptr;
}

Replay::Replay(Graph graph, std::shared_ptr<Tensor> arena)
    : graph_(std::move(graph)), plan_(graph_), homes_(graph_.buffers.size()), arena_(std::move(arena)) {
    if (plan_.is_on_gpu) batch_ = new_launch_batch();
    gather_calls();
    place_buffers();
    claim_arena();
}

void Replay::gather_calls() {
    std::vector<bool> is_met(graph_.buffers.size());
    const auto needs_values = [&](const RecordedOperand& operand) {
        return !is_met[operand.buffer] && graph_.buffers[operand.buffer].kind == BufferKind::Restored;
    };
    calls_.reserve(graph_.steps.size());
    const Step* previous = nullptr;
    for (const Step& step : graph_.steps) {
        const bool continues = previous != nullptr && previous->call == step.call && previous->part < step.part &&
                               previous->is_hoisted == step.is_hoisted &&
                               std::ranges::none_of(step.operands(), needs_values);
        previous = &step;
        if (!continues) {
            calls_.push_back(*step.call);
            calls_.back().site = step.site;
            restored_.emplace_back();
        }
        if (step.chain != nullptr) calls_.back().name = step.name;
        calls_.back().launches.push_back(step.launch);
        if (step.is_hoisted) hoisted_calls_ = calls_.size();
        for (const RecordedOperand& operand : step.operands()) {
            const GraphBuffer& buffer = graph_.buffers[operand.buffer];
            homes_[operand.buffer].is_written |= is_write(operand);
            if (is_met[operand.buffer]) continue;
            is_met[operand.buffer] = true;
            if (buffer.kind == BufferKind::Restored) restored_.back().push_back(operand.buffer);
            if (buffer.kind == BufferKind::Captured && step.is_hoisted)
                sources_.push_back({buffer.kept.body().storage});
        }
    }
}

void Replay::place_buffers() {
    for (std::size_t i = 0; i < graph_.buffers.size(); ++i) {
        const GraphBuffer& buffer = graph_.buffers[i];
        Home& home = homes_[i];
        if (buffer.kind == BufferKind::Captured) {
            home.move_to(buffer.kept, buffer.kept.body().storage->data);
            if (home.is_written) written_in_place_.push_back(home.storage);
        } else if (plan_.has_own_storage[i]) {
            const Tensor own = new_bytes(buffer.bytes);
            home.move_to(own, own.body().data);
        }
    }
}

void Replay::claim_arena() {
    Tensor& arena = *arena_;
    if (!arena.defined() || std::cmp_less(arena.numel(), plan_.totals.arena_bytes)) {
        arena = Tensor();
        claimed_ = nullptr;
        arena = new_bytes(plan_.totals.arena_bytes);
    }
    std::byte* const start = arena.body().data;
    if (std::exchange(claimed_, start) == start) return;
    for (std::size_t i = 0; i < homes_.size(); ++i) {
        if (!plan_.is_in_arena[i]) continue;
        homes_[i].data = start + plan_.buffers[i].offset;
        homes_[i].storage = arena.body().storage;
    }
    auto workspace = plan_.workspaces.begin();
    for (RecordedCall& call : calls_) {
        for (RecordedLaunch& launch : call.launches) launch.workspace = start + (workspace++)->offset;
    }
}

void Replay::bind_input(const Port& port, const Tensor& given) {
    Home& home = homes_[port.buffer];
    home.is_copy = false;
    if (!given.defined()) return home.move_to({}, nullptr);
    if (home.is_written) note_write("Program", given);
    // A GPU's kernels were chosen for an input that starts its storage, and may load several elements at once.
    const bool is_misaligned = batch_ && (given.body().data - given.body().storage->data) % gpu_alignment != 0;
    home.is_copy = is_misaligned || !has_strides_of(given, port);
    const Tensor own = home.is_copy
                           ? new_tensor("Program", port.shape, port.dtype, memory_order(port.shape, port.strides))
                           : given;
    if (home.is_copy) copy("copy", given, own);
    home.move_to(own, own.body().data);
}

bool Replay::conflicts(std::size_t a, std::size_t b) const {
    if (!homes_[a].is_written && !homes_[b].is_written) return false;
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
        const std::size_t own = graph_.inputs[i].buffer;
        bool has_conflict = false;
        for (std::size_t other = 0; other < homes_.size(); ++other) {
            has_conflict |= graph_.buffers[other].kind == BufferKind::Captured &&
                            homes_[other].storage == inputs[i].body().storage && conflicts(own, other);
        }
        for (std::size_t other = 0; homes_[own].is_written && other < inputs.size(); ++other) {
            has_conflict |= other != i && inputs[other].defined() && may_overlap(inputs[i], inputs[other]) &&
                            conflicts(own, graph_.inputs[other].buffer);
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
            if (home.storage == nullptr) return false;
            operand.data = home.data + operand.offset;
            operand.storage = home.storage;
        }
    }
    return true;
}

bool Replay::have_sources_changed() {
    bool changed = false;
    for (auto& [storage, writes] : sources_) {
        const std::pair now(storage->version, storage->kernel_writes.load(std::memory_order_relaxed));
        changed |= std::exchange(writes, now) != now || storage->changes_unseen();
    }
    return changed;
}

void Replay::run_calls(std::size_t first) {
    // A profiler times each launch by itself.
    LaunchBatch* const batch = is_recording() ? nullptr : batch_.get();
    for (std::size_t i = first; i < calls_.size(); ++i) {
        for (const std::size_t buffer : restored_[i]) {
            const Storage& values = *graph_.buffers[buffer].kept.body().storage;
            homes_[buffer].storage->residency = Residency::Host;
            std::copy_n(values.data, values.bytes, homes_[buffer].data);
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
    results.reserve(graph_.outputs.size());
    for (const Port& port : graph_.outputs) {
        const Home& home = homes_[port.buffer];
        results.push_back(
            adopt_storage(home.storage, home.data + port.offset, port.dtype, port.shape, port.strides));
        home.storage->references.retain();
    }
    return results;
}

Tensors Replay::run(const Tensors& inputs, bool has_aliases) {
    struct LetsGoOfInputs {
        Replay& replay;
        ~LetsGoOfInputs() {
            for (const Port& port : replay.graph_.inputs) replay.homes_[port.buffer].owner = Tensor();
        }
    } const at_end{*this};
    claim_arena();
    for (const Port& port : graph_.outputs) {
        const GraphBuffer& buffer = graph_.buffers[port.buffer];
        Home& home = homes_[port.buffer];
        if (buffer.kind == BufferKind::Input || buffer.kind == BufferKind::Captured) continue;
        // The last run's memory serves again, unless the caller still has that output.
        if (home.owner.defined() && is_sole_owner(home.owner)) continue;
        const Tensor own = new_bytes(buffer.bytes);
        home.move_to(own, own.body().data);
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) bind_input(graph_.inputs[i], inputs[i]);
    if (has_aliases) require_no_conflicts(inputs);
    // Made first, so that a run which has changed the weights does not fail for lack of a handle.
    Tensors results = output_handles();
    for (Storage* storage : written_in_place_) ++storage->version;
    const bool skips_hoisted = !have_sources_changed() && has_hoisted_results_;
    has_hoisted_results_ = skips_hoisted;
    run_calls(skips_hoisted ? hoisted_calls_ : 0);
    has_hoisted_results_ = true;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        const Home& home = homes_[graph_.inputs[i].buffer];
        if (home.is_copy && home.is_written) copy("copy", home.owner, inputs[i]);
    }
    return results;
}

}  // namespace tilegrad::detail
