#include "tilegrad/autograd/program.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "tilegrad/autograd/capture/replay.hpp"
#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad {
namespace detail {
namespace {

using Origin = TracedBuffer::Origin;
constexpr std::string_view subject = "Program";

Ports ports_of(const NamedTensors& tensors, Trace& trace) {
    Ports ports;
    for (const auto& [name, x] : tensors) {
        require(x.defined(), subject, "output '{}' is an empty handle; expected a tensor", name);
        ports[name] = {trace.buffer_of(x), x.body().data - x.body().storage->data, x.dtype(), x.shape(),
                       x.strides()};
    }
    return ports;
}

/// A replay has no handles to point elsewhere, so each gradient must end as the next call would find it.
void settle_gradients(Trace& trace) {
    for (const auto& [body, change] : trace.gradient_changes) {
        const Tensor& gradient = body->grad;
        const Storage* after = gradient.defined() ? gradient.body().storage : nullptr;
        if (!change.was_replaced && after != change.before) {
            fail(subject, "{} (the leaf has shape {})",
                 change.before == nullptr ? "the function leaves a gradient that its next call would add to. Call "
                                            "zero_grad() inside it, or, "
                                            "to accumulate, set_grad(zeros_like(leaf)) before"
                                          : "the function uses a gradient from before the trace and then drops it. "
                                            "Call zero_grad() before "
                                            "making the Program, and run the backward pass inside the function",
                 body->shape);
        }
        if (after == nullptr) continue;
        TracedBuffer& buffer = trace.buffers[trace.buffer_of(gradient)];
        if (buffer.origin != Origin::Kernels) continue;
        buffer.kept = gradient.detach();
        std::fill_n(buffer.storage->data, buffer.bytes, std::byte{});
    }
}

void require_nothing_escaped(const Trace& trace) {
    for (const TracedBuffer& buffer : trace.buffers) {
        if (buffer.origin != Origin::Kernels || buffer.storage == nullptr || buffer.kept.defined()) continue;
        require(
            !buffer.is_written, subject,
            "a result of {} outlives the trace, though runs would never update that handle. Return it as an "
            "output, or write it into an existing tensor with copy_from(); make optimizers and caches beforehand",
            trace.launches[buffer.first_launch].name);
    }
}

/// After a failed trace, the gradients that it made hold nothing.
void drop_traced_gradients(Trace& trace) {
    for (const auto& [body, change] : trace.gradient_changes) {
        Tensor& gradient = change.leaf.body().grad;
        if (gradient.defined() && gradient.body().storage != change.before) gradient = Tensor();
    }
}

std::unique_ptr<Replay> capture(const Streams& streams, const Program::Body& function) {
    require(function != nullptr, subject, "the function is empty; expected a callable");
    const NoGrad apart_from_other_tapes;
    Trace trace;
    Ports inputs;
    Ports outputs;
    try {
        {
            NamedTensors placeholders;
            for (const auto& [name, stream] : streams) {
                const Tensor x = new_tensor(fmt::format("Program: stream '{}'", name), stream.shape, stream.dtype,
                                            stream.layout);
                trace.note_input(placeholders[name] = x);
            }
            inputs = ports_of(placeholders, trace);
            outputs = ports_of(function(placeholders), trace);
        }
        settle_gradients(trace);
        require_nothing_escaped(trace);
        return std::make_unique<Replay>(trace.buffers, std::move(trace.launches), std::move(inputs),
                                        std::move(outputs));
    } catch (...) {
        drop_traced_gradients(trace);
        throw;
    }
}

void require_matching(const Ports& ports, const NamedTensors& inputs) {
    std::vector<std::string> faults;
    for (const auto& [name, port] : ports) {
        const auto given = inputs.find(name);
        if (given == inputs.end() || !given->second.defined()) {
            faults.push_back(fmt::format("input '{}' is missing; expected {} {}", name, to_string(port.dtype),
                                         to_string(port.shape)));
        } else if (const Tensor& x = given->second; x.shape() != port.shape || x.dtype() != port.dtype) {
            faults.push_back(fmt::format("input '{}' is {} {}; expected {} {}", name, to_string(x.dtype()),
                                         to_string(x.shape()), to_string(port.dtype), to_string(port.shape)));
        }
    }
    for (const auto& [name, x] : inputs) {
        if (!ports.contains(name))
            faults.push_back(fmt::format("input '{}' is extra; no stream has that name", name));
    }
    if (!faults.empty()) fail(subject, "{}", fmt::to_string(fmt::join(faults, ". Also, ")));
}

}  // namespace
}  // namespace detail

Program::Program(const Streams& inputs, const Body& function) : replay_(detail::capture(inputs, function)) {}
Program::Program(Program&& other) noexcept = default;
Program& Program::operator=(Program&& other) noexcept = default;
Program::~Program() = default;

detail::Replay& Program::replay() const {
    detail::require(replay_ != nullptr, detail::subject, "this program has been moved from");
    return *replay_;
}

NamedTensors Program::run(const NamedTensors& inputs) {
    detail::require(detail::active_trace == nullptr, detail::subject,
                    "a program cannot run while another is traced; call its function instead");
    detail::require_matching(replay().inputs(), inputs);
    return replay().run(inputs);
}

std::size_t Program::kernel_count() const { return replay().kernel_count(); }
std::size_t Program::arena_bytes() const { return replay().arena_bytes(); }

}  // namespace tilegrad
