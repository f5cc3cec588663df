#include <algorithm>

#include "tilegrad/program/passes/passes.hpp"

namespace tilegrad::detail {
namespace {

/// Whether the chain of `step` writes its operand `output` no sooner than it last reads `input`, element by
/// element.
bool chain_may_overwrite(const Step& step, int output, int input) {
    const Chain& chain = *step.chain;
    const bool is_joint = chain.place == Chain::Place::Epilogue && static_cast<std::size_t>(input) == chain.joint;
    if (!is_joint && !step.launch.operands[input].tensor.body().row_major) return false;
    bool is_read = false;
    bool is_written = false;
    for (const Chain::Link& link : chain.links) {
        const bool reads =
            std::ranges::any_of(link.inputs, [&](int value) { return chain.values[value].operand == input; });
        const bool writes = chain.values[link.output].operand == output;
        // A conversion's input and output may not overlap.
        if (reads && (is_written || (writes && link.map.formula == nullptr))) return false;
        is_read |= reads;
        is_written |= writes;
    }
    return is_read && is_written;
}

bool may_overwrite(const Step& step, int output, int input) {
    if (step.chain != nullptr) return chain_may_overwrite(step, output, input);
    const std::vector<RecordedOperand>& operands = step.launch.operands;
    return (step.launch.may_write_in_place || step.as<primitive::Map>() != nullptr) && !is_write(operands[input]) &&
           lie_alike(operands[output], operands[input]);
}

}  // namespace

void write_in_place(Graph& graph) {
    const std::vector<Uses> uses = uses_of(graph);
    std::vector<std::size_t> names = graph.own_names();
    std::vector<bool> is_taken(graph.buffers.size());
    for (std::size_t position = 0; position < graph.steps.size(); ++position) {
        Step& step = graph.steps[position];
        const std::vector<RecordedOperand>& operands = step.launch.operands;
        const auto positions = std::views::iota(0, static_cast<int>(operands.size()));
        const auto is_whole_temporary = [&](const RecordedOperand& operand) {
            return operand.tensor.defined() && graph.buffers[operand.buffer].is_temporary() &&
                   graph.is_whole(operand);
        };
        const auto may_take = [&](int output, const RecordedOperand& input) {
            const auto allows = [&](int other) {
                return !operands[other].tensor.defined() || operands[other].buffer != input.buffer ||
                       (graph.is_whole(operands[other]) && may_overwrite(step, output, other));
            };
            return is_whole_temporary(input) && uses[input.buffer].all.back() == position &&
                   !is_taken[input.buffer] && input.tensor.numel() == operands[output].tensor.numel() &&
                   graph.buffers[input.buffer].bytes == graph.buffers[operands[output].buffer].bytes &&
                   std::ranges::all_of(positions, allows);
        };
        for (const int output : positions) {
            const RecordedOperand& result = operands[output];
            // A chain may write a buffer twice, and the first time counts.
            const auto is_same_buffer = [&](const RecordedOperand& other) {
                return other.tensor.defined() && other.buffer == result.buffer;
            };
            if (!is_whole_temporary(result) || result.access != Operand::Access::Write ||
                uses[result.buffer].all.front() != position ||
                std::any_of(operands.begin(), operands.begin() + output, is_same_buffer)) {
                continue;
            }
            const auto input =
                std::ranges::find_if(operands, [&](const auto& own) { return may_take(output, own); });
            if (input == operands.end()) continue;
            is_taken[input->buffer] = true;
            names[result.buffer] = names[input->buffer];
        }
        Graph::rename(step, names);
    }
}

}  // namespace tilegrad::detail
