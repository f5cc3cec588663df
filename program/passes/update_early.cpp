#include <algorithm>

#include "tilegrad/program/passes/passes.hpp"

namespace tilegrad::detail {
namespace {

/// A step may make this much more than it frees, and still move.
constexpr std::size_t negligible_bytes = 256;

}  // namespace

// Each step after the backward pass goes to right behind the last one that it has to follow.
void update_early(Graph& graph) {
    const std::vector<Uses> uses = uses_of(graph);
    const std::size_t count = graph.steps.size();
    std::size_t tail = count;
    while (tail > 0 && !graph.steps[tail - 1].site.is_backward) --tail;
    if (tail == 0) return;

    std::vector<std::size_t> last_write(graph.buffers.size());
    std::vector<std::size_t> last_use(graph.buffers.size());
    std::vector<std::pair<std::size_t, std::size_t>> order;  // The step to follow, and the step itself.
    std::size_t last_barrier = 0;
    for (std::size_t position = 0; position < count; ++position) {
        const Step& step = graph.steps[position];
        std::size_t anchor = last_barrier;
        std::size_t made = 0;
        std::size_t freed = 0;
        for (const RecordedOperand& operand : step.operands()) {
            const GraphBuffer& buffer = graph.buffers[operand.buffer];
            const bool ends = buffer.is_temporary() && uses[operand.buffer].all.back() == position;
            if (buffer.is_temporary() && uses[operand.buffer].all.front() == position) made += buffer.bytes;
            if (ends) freed += buffer.bytes;
            anchor = std::max(anchor, (is_write(operand) || ends ? last_use : last_write)[operand.buffer]);
        }
        if (position < tail || step.is_barrier || made > freed + negligible_bytes) anchor = position;
        if (step.is_barrier || step.is_hoisted) last_barrier = position;
        for (const RecordedOperand& operand : step.operands()) {
            last_use[operand.buffer] = std::max(last_use[operand.buffer], anchor);
            if (is_write(operand)) last_write[operand.buffer] = anchor;
        }
        order.emplace_back(anchor, position);
    }
    std::ranges::sort(order);
    std::vector<Step> steps;
    steps.reserve(count);
    for (const auto& [anchor, position] : order) steps.push_back(std::move(graph.steps[position]));
    graph.steps = std::move(steps);
}

}  // namespace tilegrad::detail
