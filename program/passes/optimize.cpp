#include <algorithm>

#include "tilegrad/framework/warn.hpp"
#include "tilegrad/program/graph/listing.hpp"
#include "tilegrad/program/passes/fit_memory.hpp"
#include "tilegrad/program/passes/passes.hpp"
#include "tilegrad/program/units.hpp"

namespace tilegrad::detail {
namespace {

double cost_of_run(const Graph& graph) {
    double cost = 0;
    for (const Step& step : graph.steps) cost += step.is_hoisted ? 0 : step.cost();
    return cost;
}

std::string shown_size(std::size_t bytes) { return shown_bytes(static_cast<double>(bytes)); }

[[noreturn]] void fail_to_fit(const Graph& graph, std::size_t limit) {
    const MemoryPlan plan(graph);
    const ProgramMemory& memory = plan.totals;
    fail("Program",
         "it needs {} bytes ({}) even with activations recomputed, but the memory has {} ({}). Weights and "
         "state take {}, inputs and outputs {}, and intermediate results {}. Try a smaller batch or 16-bit "
         "weights. The largest tensors are:{}",
         memory.total_bytes(), shown_size(memory.total_bytes()), limit, shown_size(limit),
         shown_size(memory.captured_bytes), shown_size(memory.stream_bytes),
         shown_size(memory.arena_bytes + memory.kept_bytes), largest_buffers(graph, plan));
}

}  // namespace

OptimizedGraph optimize(const Graph& traced, const ProgramOptions& options, const DeviceOptions& device) {
    const ProgramPasses& passes = options.passes;
    const auto simplified = [&](std::size_t most_hoisted_bytes) {
        Graph graph = traced;
        if (passes.write_in_place) undo_writes_in_place(graph);
        if (passes.merge_repeated) merge_repeated_steps(graph);
        if (passes.drop_dead) drop_dead_steps(graph);
        if (passes.hoist) hoist_constant_steps(graph, most_hoisted_bytes);
        return graph;
    };
    const auto finish = [&](Graph& graph) {
        if (passes.update_early) update_early(graph);
        if (passes.fuse) fuse_maps(graph);
        if (passes.write_in_place) write_in_place(graph);
    };

    Graph graph = simplified(SIZE_MAX);
    if (passes.recompute) recompute_cheap_results(graph, device.tile_memory);
    finish(graph);
    ProgramMemory memory = MemoryPlan(graph).totals;
    const std::size_t unconstrained = memory.total_bytes();
    const std::size_t limit = options.memory > 0 ? options.memory : device.memory;
    if (limit > 0 && unconstrained > limit) {
        const double usual_cost = cost_of_run(graph);
        // Hoisted results take memory too. Single numbers are still worth it, as they would break up chains.
        graph = fit_memory(simplified(sizeof(double)), limit, finish);
        memory = MemoryPlan(graph).totals;
        if (memory.total_bytes() > limit) fail_to_fit(graph, limit);
        memory.extra_work = std::max(cost_of_run(graph) / usual_cost - 1, 0.0);
        warn("Program",
             "it would need {}, but the memory has {}. It recomputes results to fit into {}, which adds "
             "about {:.0f}% to the work of a run",
             shown_size(unconstrained), shown_size(limit), shown_size(memory.total_bytes()),
             100 * memory.extra_work);
    }
    memory.unconstrained_bytes = unconstrained;
    memory.limit_bytes = limit;
    memory.bytes_per_tile = ceil_div(static_cast<std::int64_t>(memory.total_bytes()), device.tiles);
    return {std::move(graph), memory};
}

}  // namespace tilegrad::detail
