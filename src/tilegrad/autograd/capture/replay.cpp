#include "tilegrad/autograd/capture/replay.hpp"

#include <algorithm>

#include "tilegrad/autograd/capture/lifetimes.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/device/execute.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

using Origin = TracedBuffer::Origin;

Tensor new_bytes(std::size_t count) {
    return new_tensor("Program", {static_cast<std::int64_t>(count)}, DType::UInt8);
}

bool lies_like(const Tensor& x, const Port& port) {
    for (std::size_t axis = 0; axis < port.shape.size(); ++axis) {
        if (port.shape[axis] > 1 && x.strides()[axis] != port.strides[axis]) return false;
    }
    return true;
}

}  // namespace

Replay::Replay(std::vector<TracedBuffer> buffers, std::vector<TracedLaunch> launches, Ports inputs, Ports outputs)
    : buffers_(std::move(buffers)),
      launches_(std::move(launches)),
      inputs_(std::move(inputs)),
      outputs_(std::move(outputs)),
      homes_(buffers_.size()),
      restored_(launches_.size()) {
    for (TracedLaunch& launch : launches_) {
        launch.plan.name = launch.name;
        placed_.resize(std::max(placed_.size(), launch.operands.size()));
        for (TracedOperand& operand : launch.operands) {
            operand.placed.shape = &operand.shape;
            operand.placed.strides = &operand.strides;
            operand.placed.box = &operand.box;
        }
    }
    place_buffers();
}

void Replay::place_buffers() {
    for (const auto& [name, port] : outputs_) homes_[port.buffer].is_output = true;

    std::vector<Lifetime> lifetimes;
    std::vector<std::size_t> in_arena;
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
        const TracedBuffer& buffer = buffers_[i];
        Home& home = homes_[i];
        if (buffer.origin == Origin::Host && buffer.is_written) {
            restored_[buffer.first_launch].push_back(i);
        } else if (buffer.is_input || buffer.kept.defined()) {
            if (!buffer.is_input) home = {buffer.kept.body().storage->data, buffer.kept};
            home.is_output = false;
            if (buffer.is_written) written_in_place_.push_back(i);
            continue;
        }
        if (home.is_output || !buffer.is_used) continue;
        in_arena.push_back(i);
        lifetimes.push_back({buffer.bytes, buffer.first_launch, buffer.last_launch});
    }
    for (std::size_t i = 0; i < launches_.size(); ++i) lifetimes.push_back({launches_[i].workspace_bytes, i, i});

    arena_bytes_ = assign_offsets(lifetimes);
    std::byte* const arena = arena_.emplace(arena_bytes_).data();
    for (std::size_t i = 0; i < in_arena.size(); ++i) homes_[in_arena[i]].data = arena + lifetimes[i].offset;
    for (std::size_t i = in_arena.size(); i < lifetimes.size(); ++i)
        workspaces_.push_back(arena + lifetimes[i].offset);
}

void Replay::bind_input(const Port& port, const Tensor& given) {
    Home& home = homes_[port.buffer];
    home.owner = given;
    if (!lies_like(given, port)) {
        home.owner = new_tensor("Program", port.shape, port.dtype, memory_order(port.shape, port.strides));
        copy("copy", given, home.owner);
    }
    home.data = home.owner.body().data;
}

void Replay::run_launches() {
    for (std::size_t i = 0; i < launches_.size(); ++i) {
        const TracedLaunch& launch = launches_[i];
        for (const std::size_t buffer : restored_[i]) {
            std::copy_n(buffers_[buffer].kept.body().storage->data, buffers_[buffer].bytes, homes_[buffer].data);
        }
        Placed* next = placed_.data();
        for (const TracedOperand& operand : launch.operands) {
            *next = operand.placed;
            if (next->defined) next->data = homes_[operand.buffer].data + operand.offset;
            ++next;
        }
        execute(launch.plan, {placed_.data(), next}, launch.kernel, launch.device, workspaces_[i]);
    }
}

NamedTensors Replay::output_handles() const {
    NamedTensors results;
    for (const auto& [name, port] : outputs_) {
        const Home& home = homes_[port.buffer];
        Storage* storage = home.owner.body().storage;
        Tensor output = adopt_storage(storage, home.data + port.offset, port.dtype, port.shape, port.strides);
        storage->references.retain();
        results.emplace(name, std::move(output));
    }
    return results;
}

NamedTensors Replay::run(const NamedTensors& inputs) {
    struct LetsGoOfInputs {
        Replay& replay;
        ~LetsGoOfInputs() {
            for (const auto& [name, port] : replay.inputs_) replay.homes_[port.buffer].owner = Tensor();
        }
    } const at_end{*this};
    for (const auto& [name, port] : outputs_) {
        Home& home = homes_[port.buffer];
        // The last run's memory serves again, unless the caller still has that output.
        if (!home.is_output || (home.owner.defined() && is_sole_owner(home.owner))) continue;
        home.owner = new_bytes(buffers_[port.buffer].bytes);
        home.data = home.owner.body().data;
    }
    for (const auto& [name, port] : inputs_) bind_input(port, inputs.at(name));
    // Made first, so that a run which has changed the weights does not fail for lack of a handle.
    NamedTensors results = output_handles();
    for (const std::size_t buffer : written_in_place_) ++homes_[buffer].owner.body().storage->version;
    run_launches();
    return results;
}

}  // namespace tilegrad::detail
