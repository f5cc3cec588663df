#include <algorithm>

#include "tilegrad/program/passes/passes.hpp"

namespace tilegrad::detail {
namespace {

constexpr std::size_t small_result_bytes = 4096;

/// A large constant or broadcast is as quick to make as to read, so keeping it would only take memory.
bool only_expands(const Graph& graph, const Step& step) {
    if (!step.as<primitive::Fill>() && !step.as<primitive::Map>() && !step.as<primitive::Copy>()) return false;
    std::size_t read = 0;
    std::size_t written = 0;
    for (const RecordedOperand& operand : step.operands())
        (is_write(operand) ? written : read) += graph.buffers[operand.buffer].bytes;
    return written > 2 * read + small_result_bytes;
}

}  // namespace

void hoist_constant_steps(Graph& graph, std::size_t most_bytes) {
    const std::vector<Uses> uses = uses_of(graph);
    const bool trains = std::ranges::any_of(graph.steps, [](const Step& step) { return step.site.is_backward; });
    const auto allows_hoisting = [&](const RecordedOperand& operand) {
        const GraphBuffer& buffer = graph.buffers[operand.buffer];
        const Uses::Positions& writers = uses[operand.buffer].writers;
        if (is_write(operand)) return writers.size() == 1 && !buffer.is_output && buffer.bytes <= most_bytes;
        if (buffer.is_result()) return writers.size() == 1 && graph.steps[writers[0]].is_hoisted;
        if (buffer.kind != GraphBuffer::Kind::Captured || !writers.empty()) return false;
        // Weights that get gradients here are updated between the runs.
        const Storage& storage = *buffer.kept.body().storage;
        return !storage.changes_unseen() && !(trains && storage.is_trained);
    };
    for (Step& step : graph.steps)
        step.is_hoisted = graph.is_pure(step) && std::ranges::all_of(step.operands(), allows_hoisting);

    const auto is_hoisted = [&](std::size_t step) { return graph.steps[step].is_hoisted; };
    for (Step& step : graph.steps | std::views::reverse) {
        for (const RecordedOperand& operand : step.operands()) {
            if (!step.is_hoisted || !is_write(operand)) continue;
            const auto users = uses[operand.buffer].all | std::views::drop(1);
            if (only_expands(graph, step) && std::ranges::none_of(users, is_hoisted)) {
                step.is_hoisted = false;
            } else {
                graph.buffers[operand.buffer].is_persistent = !std::ranges::all_of(users, is_hoisted);
            }
        }
    }
    std::ranges::stable_partition(graph.steps, &Step::is_hoisted);
}

}  // namespace tilegrad::detail
