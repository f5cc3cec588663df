#include <algorithm>

#include "tilegrad/onnx/export/translation.hpp"

namespace tilegrad::detail::onnx {
namespace {

using Value = CallGraph::Value;

std::set<std::int64_t> dynamic_axes(const std::vector<CallGraph::Call>& calls) {
    std::set<std::int64_t> axes;
    const auto compare = [&](const Tensor& a, const Tensor& b) {
        for (int axis = 0; axis < std::min(a.rank(), b.rank()); ++axis) {
            if (a.size(axis) != b.size(axis)) axes.insert(axis);
        }
    };
    for (const CallGraph::Call& call : calls) {
        if (call.inputs[0].tensor.defined()) compare(call.inputs[0].tensor, calls[0].inputs[0].tensor);
        if (call.outputs[0].tensor.defined()) compare(call.outputs[0].tensor, calls[0].outputs[0].tensor);
    }
    return axes;
}

std::int64_t unreached_bound(const std::vector<CallGraph::Call>& calls, const std::set<std::int64_t>& dynamic) {
    if (calls[0].op != "slice" || calls[0].is_custom) return 0;
    const auto integer = [](const CallGraph::Call& call, std::string_view name) {
        return std::get<std::int64_t>(attribute_of(call.attributes, name));
    };
    const std::int64_t axis = integer(calls[0], "axis");
    // Beyond this, a bound only stands for "to the end".
    constexpr std::int64_t endless = 1 << 30;
    for (const char* name : {"begin", "end"}) {
        const std::int64_t bound = integer(calls[0], name);
        if (bound >= endless || bound <= -endless || !dynamic.contains(axis)) continue;
        const auto lies_beyond = [&](const CallGraph::Call& call) {
            return integer(call, name) == bound && std::abs(bound) >= call.inputs[0].tensor.size(axis);
        };
        if (std::ranges::all_of(calls, lies_beyond)) return std::abs(bound);
    }
    return 0;
}

/// Rebuilds the lists of calls side by side. Its vectors hold the same thing in each trace.
class Unfolder {
public:
    explicit Unfolder(const std::vector<CallGraph*>& traces) : traces_(traces) {
        for (const CallGraph* traced : traces) next_id_ = std::max(next_id_, traced->ids);
    }

    void run() {
        std::vector<std::vector<CallGraph::Call>> rows(traces_[0]->calls.size());
        for (CallGraph* traced : traces_) {
            for (std::size_t i = 0; i < rows.size(); ++i) rows[i].push_back(std::move(traced->calls[i]));
            traced->calls.clear();
        }
        for (auto& calls : rows) append(calls);
        for (std::size_t i = 0; i < traces_[0]->outputs.size(); ++i) {
            std::vector<Value*> values;
            values.reserve(traces_.size());
            for (CallGraph* traced : traces_) values.push_back(&traced->outputs[i]);
            unfold(values);
        }
    }

private:
    void append(std::vector<CallGraph::Call>& calls) {
        for (std::size_t i = 0; i < calls[0].inputs.size(); ++i) {
            std::vector<Value*> values;
            values.reserve(calls.size());
            for (CallGraph::Call& call : calls) values.push_back(&call.inputs[i]);
            unfold(values);
        }
        const std::set<std::int64_t> axes = dynamic_axes(calls);
        const std::int64_t bound = unreached_bound(calls, axes);
        for (std::size_t k = 0; k < calls.size(); ++k) {
            calls[k].dynamic_axes = axes;
            calls[k].unreached_bound = bound;
            traces_[k]->calls.push_back(std::move(calls[k]));
        }
    }

    void unfold(const std::vector<Value*>& values) {
        const Value& first = *values[0];
        std::vector<const CallGraph::Call*> origins;
        bool varies = false;
        for (const Value* value : values) {
            const CallGraph::Call* origin = origins.emplace_back(value->origin.get());
            if (origin == nullptr || origin->op != first.origin->op || value->position != first.position ||
                origin->inputs.size() != first.origin->inputs.size() ||
                origin->outputs.size() != first.origin->outputs.size())
                return;
            varies = varies || !is_same(value->tensor, first.tensor);
        }
        if (!varies) return;
        const auto [entry, is_new] = first_ids_.try_emplace(origins, next_id_);
        if (is_new) {
            next_id_ += static_cast<int>(first.origin->outputs.size());
            std::vector<CallGraph::Call> calls;
            for (const CallGraph::Call* origin : origins) {
                int id = entry->second;
                for (Value& output : calls.emplace_back(*origin).outputs) output.id = id++;
            }
            append(calls);
        }
        for (Value* value : values) value->id = entry->second + value->position;
    }

    const std::vector<CallGraph*>& traces_;
    std::map<std::vector<const CallGraph::Call*>, int>
        first_ids_;  ///< Of the outputs of the calls so far unfolded.
    int next_id_ = 0;
};

}  // namespace

void find_dynamic_parts(const std::vector<CallGraph*>& traces) { Unfolder(traces).run(); }

}  // namespace tilegrad::detail::onnx
