// Turns the maps of a group into a chain.
#include "tilegrad/program/passes/fusion_group.hpp"

#include <algorithm>
#include <map>

namespace tilegrad::detail {
namespace {

class ChainBuilder {
public:
    ChainBuilder(const FusionGroup& group, const Graph& graph, const std::vector<Uses>& uses)
        : chain{.count = group.count(), .place = group.place, .joint = group.joint}, graph_(graph), uses_(uses) {
        for (const Step& map : group.maps) count_uses(map);
        if (group.kernel) {
            count_uses(*group.kernel);
            operands = group.kernel->launch.operands;
        }
        if (group.place == Chain::Place::Epilogue) {
            const RecordedOperand& joint = operands[group.joint];
            latest_[key_of(joint)] = add_value(joint.tensor.dtype(), static_cast<int>(group.joint));
        }
        for (const Step& map : group.maps) add_link(map);
        if (group.place == Chain::Place::Prologue) chain.joint_value = latest_.at(key_of(operands[group.joint]));
    }

    Chain chain;
    std::vector<RecordedOperand> operands;
    std::vector<std::string> names;  ///< Of the links.

private:
    using Key = std::tuple<std::size_t, std::ptrdiff_t, DType>;

    static Key key_of(const RecordedOperand& operand) {
        return {operand.buffer, operand.offset, operand.tensor.dtype()};
    }

    void count_uses(const Step& step) {
        SmallVector<std::size_t> seen;
        for (const RecordedOperand& operand : step.operands()) {
            if (std::ranges::count(seen, operand.buffer) > 0) continue;
            seen.push_back(operand.buffer);
            ++own_uses_[operand.buffer];
        }
    }

    int add_value(DType dtype, int operand) {
        chain.values.push_back({dtype, operand});
        return static_cast<int>(chain.values.size()) - 1;
    }

    int add_value_in_memory(const RecordedOperand& operand) {
        operands.push_back(operand);
        return add_value(operand.tensor.dtype(), static_cast<int>(operands.size()) - 1);
    }

    int value_of(const RecordedOperand& input) {
        if (!input.tensor.body().row_major) return add_value_in_memory(input);
        const auto [known, is_new] = latest_.try_emplace(key_of(input));
        if (is_new) known->second = add_value_in_memory(input);
        return known->second;
    }

    void add_link(const Step& step) {
        const auto* map = step.as<primitive::Map>();
        Chain::Link link{map != nullptr ? *map : primitive::Map{}};
        for (const RecordedOperand& operand : step.operands()) {
            if (!is_write(operand)) link.inputs.push_back(value_of(operand));
        }
        const RecordedOperand& output = step.launch.operands.back();
        const DType dtype = output.tensor.dtype();
        const bool stays_in_cache = graph_.buffers[output.buffer].is_temporary() &&
                                    own_uses_[output.buffer] == uses_[output.buffer].all.size();
        // A recomputed map may have ended up in the chain of the one that it repeats.
        const auto twin = std::ranges::find_if(chain.links, [&](const Chain::Link& other) {
            const Chain::Value& value = chain.values[other.output];
            return other.map == link.map && other.inputs == link.inputs && value.dtype == dtype &&
                   value.operand < 0;
        });
        if (stays_in_cache && twin != chain.links.end()) {
            latest_[key_of(output)] = twin->output;
            return;
        }
        latest_[key_of(output)] = link.output = stays_in_cache ? add_value(dtype, -1) : add_value_in_memory(output);
        chain.links.push_back(std::move(link));
        names.push_back(step.name);
    }

    const Graph& graph_;
    const std::vector<Uses>& uses_;
    std::map<std::size_t, std::size_t> own_uses_;  ///< By buffer: the steps of the group that use it.
    std::map<Key, int> latest_;                    ///< The values of contiguous operands.
};

}  // namespace

Step fused_step(FusionGroup group, const Graph& graph, const std::vector<Uses>& uses) {
    if (group.maps.size() + (group.kernel ? 1 : 0) == 1)
        return std::move(group.kernel ? *group.kernel : group.maps[0]);
    ChainBuilder builder(group, graph, uses);
    Step step = group.first();
    if (group.kernel)
        builder.names.insert(group.place == Chain::Place::Epilogue ? builder.names.begin() : builder.names.end(),
                             step.name);
    step.name.clear();
    for (const std::string& name : builder.names) step.name += (step.name.empty() ? "" : "+") + name;
    step.launch.operands = std::move(builder.operands);
    step.chain = std::make_shared<Chain>(std::move(builder.chain));
    group.first().launch.executable->fuse(*step.chain, step.launch);
    return step;
}

}  // namespace tilegrad::detail
