// Checks a graph, and turns it into instructions.
#include "tilegrad/onnx/import/interpreter.hpp"

#include <algorithm>
#include <queue>
#include <ranges>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/reduction/statistics.hpp"

namespace tilegrad::detail::onnx {
namespace {

std::string label(const Node& node) {
    const std::string& name = !node.name.empty() || node.outputs.empty() ? node.name : node.outputs.front();
    return fmt::format("{} '{}'", node.op, name);
}

/// PyTorch writes `chunk` as a sequence that is only ever indexed. Taking each piece from the tensor itself
/// spares us values that are not tensors.
void bypass_sequences(Graph& graph) {
    std::map<std::string, Node> splits;
    std::set<std::string> needed;
    for (const Node& node : graph.nodes) {
        if (node.op == "SplitToSequence" && node.outputs.size() == 1) splits[node.outputs[0]] = node;
    }
    for (Node& node : graph.nodes) {
        if (node.op == "SequenceAt" && node.inputs.size() == 2 && splits.contains(node.inputs[0])) {
            const Node& split = splits[node.inputs[0]];
            node.op = "SplitToSequence+SequenceAt";
            node.attributes = split.attributes;
            node.inputs.erase(node.inputs.begin());
            node.inputs.insert(node.inputs.end(), split.inputs.begin(), split.inputs.end());
        }
        needed.insert(node.inputs.begin(), node.inputs.end());
    }
    for (const Port& output : graph.outputs) needed.insert(output.name);
    std::erase_if(graph.nodes, [&](const Node& node) {
        return node.outputs.size() == 1 && splits.contains(node.outputs[0]) && !needed.contains(node.outputs[0]);
    });
}

struct ImportedNode {
    Step step;
    ReachedValues reached_inside;
};

ImportedNode import_node(const Node& node, const Graph& graph, Names& refusals) {
    const auto found = importers().find(node.op);
    if (found == importers().end()) {
        refusals.push_back("op " + node.op);
        for (const auto& [name, value] : node.attributes) {
            const auto* inner = std::get_if<Subgraph>(&value);
            if (inner == nullptr) continue;
            for (const Node& next : (*inner)->nodes) import_node(next, **inner, refusals);
        }
        return {};
    }
    const Signature& signature = found->second->signature;
    NodeReader reader(node, graph);
    Step step = found->second->import(reader);
    const bool variadic = signature.optional == Signature::many;
    for (int i = 0; i < std::max<int>(signature.required, static_cast<int>(node.inputs.size())); ++i) {
        if (!reader.has_input(i) && (i < signature.required || (variadic && i >= signature.omissible)))
            reader.refuse(fmt::format("no input {}", i));
        if (reader.has_input(i) && i >= signature.required + signature.optional)
            reader.refuse(fmt::format("input {}", i));
    }
    if (node.outputs.empty()) reader.refuse("no output");
    for (int i = signature.outputs; i < reader.output_count(); ++i) {
        if (reader.has_output(i)) reader.refuse(fmt::format("output {}", i));
    }
    std::ranges::move(reader.refusals(), std::back_inserter(refusals));
    return {std::move(step), std::move(reader.reached_inside)};
}

/// Fails with all that is not supported.
std::vector<ImportedNode> import_nodes(std::string_view file, const Graph& graph) {
    struct Users {
        std::string first;
        int count = 0;
    };
    std::map<std::string, Users> refused;
    std::vector<ImportedNode> imported;
    for (const Node& node : graph.nodes) {
        require(graph.opset > 0 || node.opset > 0 || node.op.find('.') != std::string::npos, file,
                "the model uses {}, but imports no version of ONNX's own ops", node.op);
        Names refusals;
        imported.push_back(import_node(node, graph, refusals));
        for (const std::string& what : refusals) ++refused.try_emplace(what, label(node)).first->second.count;
    }
    std::string list;
    Names needs;
    for (const auto& [what, users] : refused) {
        needs.push_back(what);
        list += fmt::format("\n  {} (in {}{})", what, users.first,
                            users.count > 1 ? fmt::format(" and {} more", users.count - 1) : "");
    }
    for (const std::string& what : graph.unsupported) list += "\n  " + what;
    if (list.empty()) return imported;
    throw Unsupported(fmt::format("{}: the model needs what tilegrad does not support:{}", file, list), needs);
}

std::map<std::string, int> number_values(std::string_view file, const Graph& graph) {
    std::map<std::string, int> slots;
    const auto define = [&](const std::string& name) {
        require(!name.empty(), file, "an input or initializer has no name");
        require(slots.emplace(name, static_cast<int>(slots.size())).second, file, "the value '{}' is defined twice",
                name);
    };
    for (const Initializer& initializer : graph.initializers) define(initializer.name);
    for (const Port& input : graph.inputs) {
        if (!slots.contains(input.name)) define(input.name);
    }
    for (const Node& node : graph.nodes) {
        for (const std::string& output : node.outputs) {
            if (!output.empty()) define(output);
        }
    }
    for (const Node& node : graph.nodes) {
        for (const std::string& input : node.inputs) {
            require(input.empty() || slots.contains(input), file, "{} reads '{}', which nothing defines",
                    label(node), input);
        }
    }
    for (const Port& output : graph.outputs) {
        require(slots.contains(output.name), file, "nothing defines the output '{}'", output.name);
    }
    return slots;
}

/// The positions of the nodes, each after those it reads from, and otherwise as in the file.
std::vector<std::size_t> running_order(std::string_view file, const std::vector<Node>& nodes) {
    std::map<std::string, std::size_t> producers;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
        for (const std::string& output : nodes[i].outputs) producers[output] = i;
    }
    producers.erase("");
    std::vector<std::set<std::size_t>> awaited(nodes.size());
    std::vector<std::vector<std::size_t>> readers(nodes.size());
    std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> ready;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
        for (const std::string& input : nodes[i].inputs) {
            const auto found = producers.find(input);
            if (found != producers.end() && awaited[i].insert(found->second).second)
                readers[found->second].push_back(i);
        }
        if (awaited[i].empty()) ready.push(i);
    }
    std::vector<std::size_t> order;
    while (!ready.empty()) {
        order.push_back(ready.top());
        ready.pop();
        for (const std::size_t reader : readers[order.back()]) {
            awaited[reader].erase(order.back());
            if (awaited[reader].empty()) ready.push(reader);
        }
    }
    if (order.size() == nodes.size()) return order;
    // Every node that is left awaits another, so a long enough walk back ends on a cycle.
    std::size_t stuck =
        std::ranges::find_if(awaited, [](const auto& set) { return !set.empty(); }) - awaited.begin();
    for (std::size_t i = 0; i < nodes.size(); ++i) stuck = *awaited[stuck].begin();
    fail(file, "the graph has a cycle: {} depends on its own output", label(nodes[stuck]));
}

bool has_bit(unsigned inputs, std::size_t i) { return (inputs >> std::min<std::size_t>(i, 31) & 1U) != 0; }

/// The values that a gradient can reach through the inputs that are trained, or also through those that may be.
std::set<std::string> reached_values(const Graph& graph, const std::vector<ImportedNode>& imported,
                                     const std::vector<std::size_t>& order, bool or_trainable) {
    std::set<std::string> reached;
    for (const Port& output : graph.outputs) reached.insert(output.name);
    for (const auto position : std::views::reverse(order)) {
        const Node& node = graph.nodes[position];
        if (std::ranges::none_of(node.outputs, [&](const std::string& name) { return reached.contains(name); }))
            continue;
        const Signature& signature = importers().at(node.op)->signature;
        const ReachedValues& inside = imported[position].reached_inside;
        for (const std::string& name : or_trainable ? inside.trainable : inside.trained) reached.insert(name);
        for (std::size_t i = 0; i < node.inputs.size() - node.captured.size(); ++i) {
            if (has_bit(signature.trained | (or_trainable ? signature.trainable : 0), i) && !node.inputs[i].empty())
                reached.insert(node.inputs[i]);
        }
    }
    return reached;
}

/// A weight is a finite initializer that a gradient can reach, and that the file does not call anything else.
void decide_roles(Graph& graph, const ReachedValues& reached) {
    const auto& [trained, trainable] = reached;
    for (auto& [name, value, role] : graph.initializers) {
        const bool weight =
            role != Role::Buffer && is_floating(value.dtype()) &&
            (role == Role::Parameter ? trainable.contains(name)
                                     : trained.contains(name) && tilegrad::all(isfinite(value)).item<bool>());
        role = weight ? Role::Parameter : Role::Buffer;
    }
}

void set_roles(std::string_view file, Graph& graph, const Names& names, Role role) {
    for (const std::string& name : names) {
        const auto found = std::ranges::find(graph.initializers, name, &Initializer::name);
        require(found != graph.initializers.end() && is_floating(found->value.dtype()), file,
                "the options name '{}', but no floating initializer has that name", name);
        found->role = role;
    }
}

}  // namespace

const std::map<std::string_view, const Importer*>& importers() {
    static const auto by_op = [] {
        std::map<std::string_view, const Importer*> table;
        for (const auto family :
             {elementwise_importers(), reduction_importers(), shape_importers(), indexing_importers(),
              layer_importers(), spatial_importers(), resize_importers(), attention_importers(),
              recurrent_importers(), loss_importers(), vision_importers(), quantized_importers(),
              fourier_importers(), random_importers(), control_flow_importers(), streaming_importers()}) {
            for (const Importer& importer : family) table[importer.op] = &importer;
        }
        return table;
    }();
    return by_op;
}

Interpreter::Interpreter(std::string source, Graph loaded, const Names& parameters, const Names& buffers)
    : file(std::move(source)), graph(std::move(loaded)) {
    bypass_sequences(graph);
    std::vector<ImportedNode> imported = import_nodes(file, graph);
    for (Node& node : graph.nodes)
        node.inputs.insert(node.inputs.end(), node.captured.begin(), node.captured.end());
    slots = number_values(file, graph);
    const std::vector<std::size_t> order = running_order(file, graph.nodes);
    reached = {reached_values(graph, imported, order, false), reached_values(graph, imported, order, true)};
    for (const Initializer& initializer : graph.initializers) stored_dtypes.push_back(initializer.value.dtype());
    decide_roles(graph, reached);
    set_roles(file, graph, parameters, Role::Parameter);
    set_roles(file, graph, buffers, Role::Buffer);

    const auto slot = [&](const std::string& name) { return name.empty() ? no_slot : slots.at(name); };
    for (const std::size_t position : order) {
        const Node& node = graph.nodes[position];
        Instruction next{.op = node.op, .label = label(node), .step = std::move(imported[position].step)};
        for (const std::string& input : node.inputs) next.inputs.push_back({slot(input)});
        const Signature& signature = importers().at(node.op)->signature;
        if (signature.optional != Signature::many)
            next.inputs.resize(signature.required + signature.optional, {no_slot});
        for (const std::string& output : node.outputs) next.outputs.push_back(slot(output));
        instructions.push_back(std::move(next));
    }
    graph.nodes.clear();

    std::set<int> used_later;
    for (const Port& output : graph.outputs) used_later.insert(slot(output.name));
    for (auto& next : std::views::reverse(instructions)) {
        for (auto& input : std::views::reverse(next.inputs)) input.last_use = used_later.insert(input.slot).second;
    }
    find_varying_values();
}

// Users can overwrite any floating initializer. But those that lead to a setting, such as a scale or a bound, have
// to count as constants unless they are trained: a captured program cannot read them as it runs.
void Interpreter::find_varying_values() {
    std::set<int> settings;
    for (const Instruction& next : std::views::reverse(instructions)) {
        if (next.reads_only_shapes()) continue;
        const bool makes_setting =
            std::ranges::any_of(next.outputs, [&](int slot) { return settings.contains(slot); });
        const unsigned trained = importers().at(next.op)->signature.trained;
        for (std::size_t i = 0; i < next.inputs.size(); ++i) {
            const int slot = next.inputs[i].slot;
            if (slot != no_slot && (makes_setting || !has_bit(trained, i))) settings.insert(slot);
        }
    }
    varies.assign(slots.size(), false);
    for (const Port& input : graph.inputs) varies[slots.at(input.name)] = true;
    for (const auto& [name, value, role] : graph.initializers) {
        const int slot = slots.at(name);
        varies[slot] = role == Role::Parameter || (is_floating(value.dtype()) && !settings.contains(slot));
    }
    const auto is_varying = [&](const Operand& input) { return input.slot != no_slot && varies[input.slot]; };
    for (const Instruction& next : instructions) {
        const bool varying =
            next.has_state() || (!next.reads_only_shapes() && std::ranges::any_of(next.inputs, is_varying));
        for (const int slot : next.outputs) {
            if (slot != no_slot) varies[slot] = varying;
        }
    }
}

}  // namespace tilegrad::detail::onnx
