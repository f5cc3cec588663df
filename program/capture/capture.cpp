#include "tilegrad/program/capture/capture.hpp"

#include <algorithm>

#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/framework/warn.hpp"
#include "tilegrad/program/passes/passes.hpp"

namespace tilegrad::detail {
namespace {

using Origin = TracedBuffer::Origin;

/// Calls `function` on placeholders, and lists its named inputs and outputs.
void call(const Program::Body& function, Trace& trace, Capture& capture, Ports& inputs, Ports& outputs) {
    NamedTensors placeholders;
    for (const auto& [name, stream] : capture.streams) {
        const Tensor x =
            new_tensor(fmt::format("Program: stream '{}'", name), stream.shape, stream.dtype, stream.layout);
        trace.note_input(placeholders[name] = x);
        inputs.emplace_back(trace, x);
    }
    for (const auto& [name, y] : function(placeholders)) {
        require(y.defined(), program_name, "output '{}' is undefined; expected a tensor", name);
        capture.output_names.push_back(name);
        // A captured tensor or a constant is there for later runs too, and they must leave the output alone.
        const bool is_shared = trace.buffers[trace.buffer_of(y)].kept.defined();
        outputs.emplace_back(trace, is_shared ? y.clone() : y);
    }
    if (trace.failure) std::rethrow_exception(trace.failure);
    trace.random_states.clear();
}

void require_nothing_escaped(const Trace& trace) {
    for (const TracedBuffer& buffer : trace.buffers) {
        if (buffer.origin == Origin::Outside || buffer.storage == nullptr || !buffer.is_written) continue;
        if (buffer.kept.defined() && buffer.storage->references.is_sole()) continue;
        fail(program_name,
             "a result of {} outlives the trace, though runs would never update that handle. Return it as an "
             "output, or write it into an existing tensor with copy_from(); make optimizers and caches beforehand",
             trace.calls[buffer.first_call].name);
    }
}

std::unique_ptr<Capture> trace_once(const Streams& streams, const Program::Body& function,
                                    const ProgramOptions& options) {
    auto capture = std::make_unique<Capture>();
    capture->streams = streams;
    const NoGrad apart_from_other_tapes;
    Trace trace;
    Ports inputs;
    Ports outputs;
    try {
        call(function, trace, *capture, inputs, outputs);
        capture->gradients.emplace(trace, inputs, outputs);
    } catch (...) {
        GradientPorts::restore(trace);
        throw;
    }
    GradientPorts::restore(trace);
    require_nothing_escaped(trace);
    for (auto input = inputs.begin(); const auto& [name, stream] : streams) {
        if (trace.buffers[(input++)->buffer].storage != nullptr) capture->kept_input = name;
    }
    capture->keeps_constant = std::ranges::any_of(trace.buffers, [](const TracedBuffer& buffer) {
        return buffer.origin == Origin::Host && !buffer.storage->references.is_sole();
    });
    capture->assignments = trace.assignments;
    capture->guards = std::move(trace.guards);
    for (const TracedBuffer& buffer : trace.buffers) {
        if (buffer.origin == Origin::Outside && buffer.is_used)
            capture->outside_data.push_back(buffer.storage->data);
        if (buffer.origin == Origin::Host) capture->constant_data.insert(buffer.storage->data);
    }
    if (options.fold_batch_norms) fold_batch_norms(trace, outputs);
    capture->gradients->mark_optional(capture->traced.emplace(trace, std::move(inputs), std::move(outputs)));
    return capture;
}

/// Where the captured tensors lie that the kernels take, in the order of their first use. What `first` has made
/// on the host does not count, since it may be a cache.
std::vector<const std::byte*> captured_data(const Capture& capture, const Capture& first) {
    std::vector<const std::byte*> addresses = capture.outside_data;
    std::erase_if(addresses, [&](const std::byte* data) { return first.constant_data.contains(data); });
    return addresses;
}

}  // namespace

bool Capture::is_abandoned() const { return captured->is_abandoned() || gradients->has_abandoned_leaf(); }

bool Capture::is_current() const {
    return !captured->is_superseded() && !captured->has_new_leaf() && gradients->is_current() &&
           std::ranges::all_of(guards, [](const Guard& guard) { return guard.holds(); });
}

std::unique_ptr<Capture> capture(const Streams& streams, const Program::Body& function,
                                 const ProgramOptions& options, std::shared_ptr<Tensor> arena) {
    require(function != nullptr, program_name, "the function is empty; expected a callable");
    std::unique_ptr<Capture> first = trace_once(streams, function, options);
    // Nothing tells a captured handle from a local one, but a second call shows whether the first has changed it.
    if (first->kept_input || first->keeps_constant || first->assignments != 0) {
        const std::unique_ptr<Capture> second = trace_once(streams, function, options);
        require(captured_data(*first, *first) == captured_data(*second, *first) &&
                    (second->assignments == 0 || second->assignments == first->assignments),
                program_name,
                "the function {}, so its next call would work on other tensors, which a run cannot do. Write the "
                "values, as in previous.copy_from(x), in place of `previous = x` or std::swap",
                first->kept_input ? fmt::format("keeps its input '{}'", *first->kept_input)
                                  : "points a captured handle at another tensor");
    }
    if (first->kept_input) {
        warn(
            program_name,
            "the function keeps its input '{}' in a handle that runs never update, and that holds no values. Write "
            "it into an existing tensor with copy_from()",
            *first->kept_input);
    }
    auto [graph, memory] = optimize(*first->traced, options, current_device().options());
    first->memory = memory;
    first->captured.emplace(*first->traced);
    first->replay.emplace(std::move(graph), std::move(arena));
    first->gradients->announce();
    return first;
}

}  // namespace tilegrad::detail
