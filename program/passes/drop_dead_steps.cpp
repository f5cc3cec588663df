#include <algorithm>

#include "tilegrad/program/passes/passes.hpp"

namespace tilegrad::detail {

void drop_dead_steps(Graph& graph) {
    std::vector<bool> is_needed(graph.buffers.size());
    for (const Port& port : graph.outputs) is_needed[port.buffer] = true;
    const auto is_needed_result = [&](const RecordedOperand& operand) {
        return is_write(operand) && is_needed[operand.buffer];
    };
    std::vector<Step> live;
    live.reserve(graph.steps.size());
    for (Step& step : graph.steps | std::views::reverse) {
        if (graph.is_pure(step) && std::ranges::none_of(step.operands(), is_needed_result)) continue;
        // Outputs count too, since a kernel may leave some of their earlier values.
        for (const RecordedOperand& operand : step.operands()) is_needed[operand.buffer] = true;
        live.push_back(std::move(step));
    }
    std::ranges::reverse(live);
    graph.steps = std::move(live);
}

}  // namespace tilegrad::detail
