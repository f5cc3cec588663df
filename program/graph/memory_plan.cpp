#include "tilegrad/program/graph/memory_plan.hpp"

#include <algorithm>

namespace tilegrad::detail {

MemoryPlan::MemoryPlan(const Graph& graph)
    : is_in_arena(graph.buffers.size()), has_own_storage(graph.buffers.size()) {
    using Kind = GraphBuffer::Kind;
    const auto runs_on_gpu = [&](std::size_t step) { return graph.steps[step].launch.executable->is_on_gpu(); };
    is_on_gpu = std::ranges::any_of(std::views::iota(std::size_t{0}, graph.steps.size()), runs_on_gpu);
    const std::vector<Uses> uses = uses_of(graph);
    for (std::size_t i = 0; i < graph.buffers.size(); ++i) {
        const GraphBuffer& buffer = graph.buffers[i];
        const Uses::Positions& steps = uses[i].all;
        Lifetime& lifetime = buffers.emplace_back();
        if (steps.empty()) continue;
        // A storage moves whole, and the arena must stay on the GPU.
        const bool leaves_gpu =
            is_on_gpu && (buffer.kind == Kind::Restored || !std::ranges::all_of(steps, runs_on_gpu));
        if (buffer.kind == Kind::Input || buffer.is_output) {
            totals.stream_bytes += buffer.is_expected ? buffer.bytes : 0;
        } else if (buffer.kind == Kind::Captured) {
            totals.captured_bytes += buffer.bytes;
        } else if (buffer.is_persistent || leaves_gpu) {
            has_own_storage[i] = true;
            totals.kept_bytes += buffer.bytes;
        } else {
            is_in_arena[i] = true;
            lifetime = {buffer.bytes, steps.front(), steps.back()};
        }
    }
    for (std::size_t i = 0; i < graph.steps.size(); ++i)
        buffers.push_back({graph.steps[i].launch.workspace_bytes, i, i});
    totals.arena_bytes = assign_offsets(buffers);
    workspaces.assign(buffers.begin() + std::ssize(graph.buffers), buffers.end());
    buffers.resize(graph.buffers.size());
}

}  // namespace tilegrad::detail
