#include <algorithm>

#include "tilegrad/program/passes/passes.hpp"

namespace tilegrad::detail {

void undo_writes_in_place(Graph& graph) {
    std::vector<std::size_t> names = graph.own_names();
    for (Step& step : graph.steps) {
        // A run that skips an optional step needs the first term where the sum would be.
        if (step.as<primitive::Map>() == nullptr || step.is_optional) {
            Graph::rename(step, names);
            continue;
        }
        RecordedOperand& output = step.launch.operands.back();
        const std::size_t traced = output.buffer;
        const auto reads_it = [&](const RecordedOperand& input) {
            return !is_write(input) && input.buffer == traced;
        };
        const bool overwrites = graph.buffers[traced].is_result() && graph.is_whole(output) &&
                                std::ranges::any_of(step.operands(), reads_it);
        Graph::rename(step, names);
        if (overwrites) output.buffer = names[traced] = graph.add_buffer_like(traced);
    }
    graph.rename_outputs(names);
}

}  // namespace tilegrad::detail
