#include "tilegrad/program/graph/listing.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "tilegrad/program/units.hpp"

namespace tilegrad::detail {
namespace {

constexpr std::size_t most_listed_buffers = 8;

std::string name_of(const Graph& graph, std::size_t number) {
    const GraphBuffer& buffer = graph.buffers[number];
    constexpr std::string_view prefixes[] = {"w", "t", "in", "t"};
    return fmt::format("{}{}", buffer.is_output ? "out" : prefixes[static_cast<int>(buffer.kind)], number);
}

std::string type_of(const GraphBuffer& buffer) {
    return fmt::format("{} {}", to_string(buffer.description.dtype()), to_string(buffer.description.shape()));
}

std::string role_of(const GraphBuffer& buffer) {
    if (buffer.kind == GraphBuffer::Kind::Input) return "an input";
    if (buffer.kind == GraphBuffer::Kind::Captured) {
        if (std::holds_alternative<primitive::Update>(buffer.call->primitive)) return "optimizer state";
        return buffer.kept.body().storage->holds_weights ? "a weight" : "a captured tensor";
    }
    return fmt::format("made by {}{}", buffer.call->name,
                       buffer.call->site.is_backward ? " in the backward pass" : "");
}

std::string line_of(const Graph& graph, const Step& step) {
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    for (const RecordedOperand& operand : step.operands()) {
        std::vector<std::string>& side = is_write(operand) ? outputs : inputs;
        std::string text = name_of(graph, operand.buffer);
        if (is_write(operand)) text += ": " + type_of(graph.buffers[operand.buffer]);
        if (std::ranges::count(side, text) == 0) side.push_back(std::move(text));
    }
    std::vector<std::string_view> notes;
    if (step.site.layer != nullptr) notes.emplace_back(*step.site.layer);
    if (step.is_recomputed) notes.emplace_back("recomputed");
    if (step.site.is_backward && !step.is_recomputed) notes.emplace_back("backward");
    if (step.is_hoisted) notes.emplace_back("hoisted");
    if (step.is_optional) notes.emplace_back("if there is an earlier gradient");
    return fmt::format("{}{}{}({}){}{}\n", fmt::join(outputs, ", "), outputs.empty() ? "" : " = ", step.name,
                       fmt::join(inputs, ", "), notes.empty() ? "" : "  # ", fmt::join(notes, ", "));
}

std::size_t fullest_step(const MemoryPlan& plan) {
    std::vector<std::int64_t> changes(plan.workspaces.size() + 2);
    for (const Lifetime& buffer : plan.buffers) {
        changes[buffer.first] += static_cast<std::int64_t>(buffer.bytes);
        changes[buffer.last + 1] -= static_cast<std::int64_t>(buffer.bytes);
    }
    std::partial_sum(changes.begin(), changes.end(), changes.begin());
    return std::ranges::max_element(changes) - changes.begin();
}

}  // namespace

std::string listing_of(const Graph& graph) {
    std::string text;
    for (const Step& step : graph.steps) text += line_of(graph, step);
    return text;
}

std::string largest_buffers(const Graph& graph, const MemoryPlan& plan) {
    const std::size_t step = fullest_step(plan);
    const std::vector<Uses> uses = uses_of(graph);
    std::vector<const GraphBuffer*> alive;
    for (std::size_t i = 0; i < graph.buffers.size(); ++i) {
        const bool is_alive =
            !plan.is_in_arena[i] || (plan.buffers[i].first <= step && step <= plan.buffers[i].last);
        if (is_alive && !uses[i].all.empty() && graph.buffers[i].is_expected) alive.push_back(&graph.buffers[i]);
    }
    std::ranges::stable_sort(alive, std::greater(), &GraphBuffer::bytes);
    std::string text;
    for (const GraphBuffer* buffer : alive | std::views::take(most_listed_buffers)) {
        text +=
            fmt::format("\n{:>12}  {}{}, {}", shown_bytes(static_cast<double>(buffer->bytes)),
                        buffer->layer != nullptr ? *buffer->layer + ": " : "", type_of(*buffer), role_of(*buffer));
    }
    return text;
}

}  // namespace tilegrad::detail
