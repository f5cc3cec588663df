#include "tilegrad/program/passes/recomputation.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

namespace tilegrad::detail {
namespace {

/// A result that takes more steps from the saved ones is kept.
constexpr std::size_t longest_recipe = 64;

}  // namespace

Recomputation::Recomputation(const Graph& graph)
    : graph_(graph), uses_(uses_of(graph)), resumes_(graph.buffers.size()) {
    const auto is_backward = [&](std::size_t step) { return graph.steps[step].site.is_backward; };
    std::vector<std::size_t> saved;
    for (std::size_t buffer = 0; buffer < uses_.size(); ++buffer) {
        const Uses::Positions& all = uses_[buffer].all;
        const auto resume = std::ranges::find_if(all, is_backward);
        if (!graph.buffers[buffer].is_temporary() || resume == all.begin() || resume == all.end()) continue;
        resumes_[buffer] = *resume;
        saved.push_back(buffer);
    }
    std::ranges::stable_sort(saved, {}, [this](std::size_t buffer) { return uses_[buffer].all.front(); });
    for (const std::size_t buffer : saved) add_candidate(buffer);
}

bool Recomputation::can_redo(std::size_t buffer, std::size_t position) const {
    const Uses& uses = uses_[buffer];
    if (!graph_.buffers[buffer].is_temporary() || uses.writers.empty() || !uses.is_settled()) return false;
    return std::ranges::all_of(uses.writers, [&](std::size_t writer) {
        const Step& step = graph_.steps[writer];
        const auto is_unchanged = [&](const RecordedOperand& operand) {
            const Uses::Positions& writers = uses_[operand.buffer].writers;
            if (operand.buffer == buffer) return true;
            if (is_write(operand)) return writers.size() == 1;
            const auto next = std::ranges::upper_bound(writers, writer);
            return next == writers.end() || *next >= position;
        };
        // An index that the first run has let pass cannot fail in the second.
        return (graph_.is_pure(step) || step.as<primitive::Index>() != nullptr) && !step.site.is_backward &&
               !step.is_optional && !step.is_hoisted && std::ranges::all_of(step.operands(), is_unchanged);
    });
}

void Recomputation::add_candidate(std::size_t buffer) {
    const std::size_t resume = resumes_[buffer];
    if (!can_redo(buffer, resume)) return;
    Candidate candidate{buffer, graph_.buffers[buffer].bytes};
    std::vector<std::size_t> met{buffer};
    std::vector<std::size_t> pending = uses_[buffer].writers;
    for (std::size_t steps = 0; !pending.empty(); ++steps) {
        if (steps == longest_recipe) return;
        const Step& step = graph_.steps[pending.back()];
        pending.pop_back();
        candidate.cost += step.cost();
        candidate.needs_product |=
            step.as<primitive::Matmul>() || step.as<primitive::Conv>() || step.as<primitive::Attention>();
        for (const RecordedOperand& operand : step.operands()) {
            const std::size_t source = operand.buffer;
            if (is_write(operand) || !graph_.buffers[source].is_temporary() || std::ranges::count(met, source) > 0)
                continue;
            met.push_back(source);
            if (is_saved(source)) {
                candidate.sources.push_back(source);
            } else if (can_redo(source, resume)) {
                pending.insert(pending.end(), uses_[source].writers.begin(), uses_[source].writers.end());
            } else {
                candidate.saved_bytes -= std::min(candidate.saved_bytes, graph_.buffers[source].bytes);
            }
        }
    }
    if (candidate.saved_bytes > 0) candidates_.push_back(std::move(candidate));
}

Graph Recomputation::without_keeping(const std::vector<std::size_t>& dropped) const {
    Graph result = graph_.without_steps();
    result.steps.reserve(2 * graph_.steps.size());
    std::vector<std::size_t> names = graph_.own_names();
    std::vector<bool> is_missing(graph_.buffers.size());
    for (const std::size_t buffer : dropped) is_missing[buffer] = true;

    // Runs the writers of `wanted` again, and those of its sources that no longer exist.
    const auto redo = [&](std::size_t wanted, std::size_t position) {
        std::set<std::size_t> steps;
        std::unordered_map<std::size_t, std::size_t> copies;
        for (std::vector<std::size_t> pending{wanted}; !pending.empty();) {
            const std::size_t buffer = pending.back();
            pending.pop_back();
            for (const std::size_t writer : uses_[buffer].writers) {
                if (!steps.insert(writer).second) continue;
                for (const RecordedOperand& operand : graph_.steps[writer].operands()) {
                    const std::size_t used = operand.buffer;
                    if (is_write(operand) && !copies.contains(used)) copies[used] = result.add_buffer_like(used);
                    const bool is_gone = is_saved(used) ? is_missing[used] : uses_[used].all.back() < position;
                    if (!is_write(operand) && is_gone && can_redo(used, position)) pending.push_back(used);
                }
            }
        }
        for (const std::size_t writer : steps) {
            Step& step = result.steps.emplace_back(graph_.steps[writer]);
            step.is_recomputed = step.site.is_backward = true;
            for (RecordedOperand& operand : step.operands()) {
                const auto copy = copies.find(operand.buffer);
                operand.buffer = copy != copies.end() ? copy->second : names[operand.buffer];
            }
        }
        for (const auto& [buffer, copy] : copies) {
            if (is_missing[buffer]) names[buffer] = copy;
            is_missing[buffer] = false;
        }
    };

    for (std::size_t position = 0; position < graph_.steps.size(); ++position) {
        const Step& step = graph_.steps[position];
        for (const RecordedOperand& operand : step.operands()) {
            if (is_missing[operand.buffer] && resumes_[operand.buffer] == position) redo(operand.buffer, position);
        }
        Graph::rename(result.steps.emplace_back(step), names);
    }
    return result;
}

}  // namespace tilegrad::detail
