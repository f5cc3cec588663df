#include "tilegrad/program/graph/graph.hpp"

#include <algorithm>
#include <numeric>

#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

GraphBuffer::Kind kind_for(const TracedBuffer& buffer) {
    using Kind = GraphBuffer::Kind;
    if (buffer.is_input) return Kind::Input;
    if (buffer.origin == TracedBuffer::Origin::Kernels) return Kind::Result;
    return buffer.origin == TracedBuffer::Origin::Host && buffer.is_written ? Kind::Restored : Kind::Captured;
}

bool is_barrier(const RecordedCall& call) {
    if (const auto* host = std::get_if<primitive::Host>(&call.primitive))
        return host->promise == KernelPromise::None;
    const auto* lines = std::get_if<primitive::Lines>(&call.primitive);
    // A backward rule takes indices that the forward pass has checked.
    return std::holds_alternative<primitive::Check>(call.primitive) ||
           (std::holds_alternative<primitive::Index>(call.primitive) && !call.site.is_backward) ||
           (lines != nullptr && lines->kind == primitive::Lines::Kind::CrossEntropy);
}

/// A kernel keeps the indices of so many axes on the heap, which may run out.
bool may_allocate(const RecordedLaunch& launch) {
    return std::ranges::any_of(launch.operands, [](const RecordedOperand& operand) {
        return operand.tensor.defined() && operand.tensor.shape().size() > inline_rank;
    });
}

}  // namespace

Port::Port(Trace& trace, const Tensor& x)
    : buffer(trace.buffer_of(x)),
      offset(x.body().data - x.body().storage->data),
      dtype(x.dtype()),
      shape(x.shape()),
      strides(x.strides()) {}

double Step::cost() const {
    if (const double known = launch.executable->cost(); known > 0) return known;
    constexpr double product_cost = 16;
    double elements = 0;
    for (const RecordedOperand& operand : operands())
        elements = std::max(elements, static_cast<double>(operand.tensor.numel()));
    const bool is_product = as<primitive::Matmul>() || as<primitive::Conv>() || as<primitive::Attention>();
    return is_product ? product_cost * elements : elements;
}

bool lie_alike(const RecordedOperand& a, const RecordedOperand& b) {
    if (!a.tensor.defined() || !b.tensor.defined()) return a.tensor.defined() == b.tensor.defined();
    return a.offset == b.offset && size_of(a.tensor.dtype()) == size_of(b.tensor.dtype()) &&
           a.tensor.shape() == b.tensor.shape() && a.tensor.strides() == b.tensor.strides();
}

Graph::Graph(Trace& trace, Ports input_ports, Ports output_ports)
    : inputs(std::move(input_ports)),
      outputs(std::move(output_ports)),
      calls(std::make_shared<std::vector<RecordedCall>>(std::move(trace.calls))) {
    const Trace::Pause untraced;
    buffers.reserve(trace.buffers.size());
    steps.reserve(2 * calls->size());
    for (const TracedBuffer& buffer : trace.buffers)
        buffers.push_back({kind_for(buffer), buffer.bytes, buffer.kept});
    for (const Port& port : outputs) buffers[port.buffer].is_output = true;
    for (RecordedCall& call : *calls) {
        // An optimizer's state belongs to the layer of its parameter.
        const std::string* layer = call.site.layer;
        if (layer == nullptr && std::holds_alternative<primitive::Update>(call.primitive))
            layer = buffers[call.operands[2].buffer].layer;
        const auto describe = [&](const RecordedOperand& operand) {
            if (!operand.tensor.defined() || buffers[operand.buffer].call != nullptr) return;
            GraphBuffer& buffer = buffers[operand.buffer];
            buffer.description = buffer.kept.defined() && !is_whole(operand) ? buffer.kept : operand.tensor;
            buffer.call = &call;
            buffer.layer = layer;
        };
        std::ranges::for_each(call.operands, describe);
        for (std::size_t part = 0; part < call.launches.size(); ++part) {
            std::ranges::for_each(call.launches[part].operands, describe);
            const bool may_fail = is_barrier(call) || may_allocate(call.launches[part]);
            steps.push_back(
                {&call, part, std::move(call.launches[part]), call.name, {layer, call.site.is_backward}, may_fail});
        }
        call.launches.clear();
    }
}

Graph Graph::without_steps() const {
    Graph copy;
    copy.buffers = buffers;
    copy.inputs = inputs;
    copy.outputs = outputs;
    copy.calls = calls;
    return copy;
}

bool Graph::is_pure(const Step& step) const {
    return !step.is_barrier && std::ranges::all_of(step.operands(), [this](const RecordedOperand& operand) {
        return !is_write(operand) || buffers[operand.buffer].is_result();
    });
}

bool Graph::is_whole(const RecordedOperand& operand) const {
    const Tensor& x = operand.tensor;
    return operand.offset == 0 && x.numel() * size_of(x.dtype()) == buffers[operand.buffer].bytes && is_dense(x);
}

std::size_t Graph::add_buffer_like(std::size_t model) {
    GraphBuffer buffer = buffers[model];
    buffer.is_output = buffer.is_persistent = false;
    buffers.push_back(std::move(buffer));
    return buffers.size() - 1;
}

void Graph::rename(Step& step, const std::vector<std::size_t>& names) {
    for (RecordedOperand& operand : step.operands()) {
        if (operand.buffer < names.size()) operand.buffer = names[operand.buffer];
    }
}

void Graph::rename_outputs(const std::vector<std::size_t>& names) {
    for (const Port& port : outputs) buffers[port.buffer].is_output = false;
    for (Port& port : outputs) buffers[port.buffer = names[port.buffer]].is_output = true;
}

std::vector<std::size_t> Graph::own_names() const {
    std::vector<std::size_t> names(buffers.size());
    std::iota(names.begin(), names.end(), 0);
    return names;
}

std::vector<Uses> uses_of(const Graph& graph) {
    std::vector<Uses> uses(graph.buffers.size());
    for (std::size_t position = 0; position < graph.steps.size(); ++position) {
        const auto add_to = [position](Uses::Positions& positions) {
            if (positions.empty() || positions.back() != position) positions.push_back(position);
        };
        for (const RecordedOperand& operand : graph.steps[position].operands()) {
            add_to(uses[operand.buffer].all);
            if (is_write(operand)) add_to(uses[operand.buffer].writers);
        }
    }
    return uses;
}

}  // namespace tilegrad::detail
