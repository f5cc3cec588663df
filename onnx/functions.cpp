#include "tilegrad/onnx/functions.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "tilegrad/framework/fail.hpp"

namespace tilegrad::detail::onnx {
namespace {

constexpr int max_subgraph_depth = 16;
constexpr int max_call_depth = 64;
constexpr std::int64_t max_inlined_nodes = 250'000;
constexpr std::size_t max_inlined_bytes = std::size_t{1} << 28;

/// Refuses recursion, and calls that would expand too far, before any node is copied.
class CallCheck {
public:
    /// What the calls among some nodes expand to.
    struct Extent {
        std::int64_t nodes = 0;
        int depth = 0;
    };

    CallCheck(std::string_view file, const LocalFunctions& functions) : file_(file), functions_(functions) {}

    Extent of_nodes(const std::vector<Node>& nodes) {
        Extent total;
        const auto add = [&](Extent part) {
            total = {total.nodes + part.nodes, std::max(total.depth, part.depth)};
            require(total.nodes <= max_inlined_nodes, file_, "its local functions expand to more than {} nodes",
                    max_inlined_nodes);
        };
        for (const Node& node : nodes) {
            if (!callers_.empty()) add({.nodes = 1});
            if (functions_.contains(node.op)) add(of_call(node.op));
            for (const auto& [name, value] : node.attributes) {
                if (const auto* inner = std::get_if<Subgraph>(&value)) add(of_nodes((*inner)->nodes));
            }
        }
        return total;
    }

private:
    Extent of_call(const std::string& op) {
        const auto require_depth = [&](int below) {
            require(std::ssize(callers_) + below <= max_call_depth, file_,
                    "the calls of its local functions are nested more than {} deep", max_call_depth);
        };
        if (!known_.contains(op)) {
            require_depth(1);
            require(callers_.insert(op).second, file_, "the local function {} is recursive, which ONNX forbids",
                    op);
            const Extent body = of_nodes(functions_.at(op).body.nodes);
            callers_.erase(op);
            known_[op] = {body.nodes, body.depth + 1};
        }
        require_depth(known_[op].depth);
        return known_[op];
    }

    std::string_view file_;
    const LocalFunctions& functions_;
    std::set<std::string> callers_;
    std::map<std::string, Extent> known_;
};

/// One call of a function.
struct Call {
    std::string path;  ///< The name of the calling node, after those of the calls that it lies in.
    std::int64_t opset;
    const NodeAttributes& given;
    const NodeAttributes& defaults;

    /// Null if the attribute has no value, which leaves it out of the nodes that refer to it.
    const AttributeValue* attribute(const std::string& name) const {
        return given.contains(name) ? &given.at(name) : defaults.contains(name) ? &defaults.at(name) : nullptr;
    }
};

/// What the names in a function's body, or in one of its subgraphs, stand for. Outside functions no name changes.
struct Scope {
    const Call* call = nullptr;
    const Scope* outer = nullptr;
    std::int64_t number = 0;  ///< Sets its own values apart from those of other calls.
    std::map<std::string, std::string> names;

    std::string own(const std::string& name) const { return fmt::format("{} (call {})", name, number); }

    std::string resolved(const std::string& name) const {
        if (call == nullptr || name.empty()) return name;
        if (names.contains(name)) return names.at(name);
        return outer != nullptr ? outer->resolved(name) : own(name);
    }
};

/// About how much memory a copy takes. Tensors are shared.
std::size_t bytes_of(const AttributeValue& value) {
    if (const auto* text = std::get_if<std::string>(&value)) return text->size();
    if (const auto* integers = std::get_if<Ints>(&value)) return integers->size() * sizeof(std::int64_t);
    if (const auto* reals = std::get_if<Reals>(&value)) return reals->size() * sizeof(double);
    std::size_t bytes = 0;
    if (const auto* texts = std::get_if<Names>(&value)) {
        for (const std::string& text : *texts) bytes += sizeof(std::string) + text.size();
    }
    return bytes;
}

/// The names that `graph` reads and does not define, sorted.
Names free_names(const Graph& graph) {
    std::set<std::string> free;
    for (const Port& output : graph.outputs) free.insert(output.name);
    for (const Node& node : graph.nodes) {
        free.insert(node.inputs.begin(), node.inputs.end());
        free.insert(node.captured.begin(), node.captured.end());
    }
    free.erase("");
    for (const Port& input : graph.inputs) free.erase(input.name);
    for (const Node& node : graph.nodes) {
        for (const std::string& output : node.outputs) free.erase(output);
    }
    return {free.begin(), free.end()};
}

class Inliner {
public:
    Inliner(std::string_view file, const LocalFunctions& functions) : file_(file), functions_(functions) {}

    /// Appends `nodes` to `graph`, with the bodies of the functions in place of their calls.
    void add_nodes(const std::vector<Node>& nodes, const Scope& scope, Graph& graph) {
        for (const Node& stored : nodes) {
            Node node = copied(stored, scope, graph);
            if (functions_.contains(node.op)) {
                add_call(node, graph);
            } else {
                graph.nodes.push_back(std::move(node));
            }
        }
    }

private:
    /// A few nodes can be large too, if they have long lists or names.
    void count_bytes(const Scope& scope, std::size_t bytes) {
        if (scope.call == nullptr) return;
        bytes_ += sizeof(std::string) + bytes;
        require(bytes_ <= max_inlined_bytes, file_,
                "its local functions expand to more than {} MiB of names and attributes", max_inlined_bytes >> 20);
    }

    std::string counted_name(const Scope& scope, const std::string& name) {
        std::string resolved = scope.resolved(name);
        count_bytes(scope, resolved.size());
        return resolved;
    }

    static std::string name_of(const Node& node) {
        return !node.name.empty() || node.outputs.empty() ? node.name : node.outputs.front();
    }

    Node copied(const Node& stored, const Scope& scope, const Graph& graph) {
        const Call* call = scope.call;
        Node node{.op = stored.op,
                  .name = call != nullptr ? call->path + "/" + name_of(stored) : stored.name,
                  .opset = call != nullptr ? call->opset : 0};
        count_bytes(scope, node.op.size() + node.name.size());
        for (const std::string& name : stored.inputs) node.inputs.push_back(counted_name(scope, name));
        for (const std::string& name : stored.outputs) node.outputs.push_back(counted_name(scope, name));
        std::set<std::string> captured;
        for (const auto& [name, own] : stored.attributes) {
            const AttributeValue* value = &own;
            if (const auto* reference = std::get_if<AttributeReference>(value);
                reference != nullptr && call != nullptr)
                value = call->attribute(reference->name);
            count_bytes(scope, name.size() + (value != nullptr ? bytes_of(*value) : 0));
            if (value == nullptr) continue;
            if (const auto* inner = std::get_if<Subgraph>(value)) {
                require(value == &own, file_,
                        "{} '{}' takes its {} from a local function's attribute, which is not supported", node.op,
                        node.name, name);
                const Subgraph body = copied_subgraph(**inner, scope, graph);
                captured.insert(body->captured.begin(), body->captured.end());
                node.attributes[name] = body;
            } else {
                node.attributes[name] = *value;
            }
        }
        node.captured = {captured.begin(), captured.end()};
        return node;
    }

    Subgraph copied_subgraph(const Graph& stored, const Scope& outer_scope, const Graph& outer) {
        require(outer.depth < max_subgraph_depth, file_, "its subgraphs are nested more than {} deep",
                max_subgraph_depth);
        Scope scope{.call = outer_scope.call, .outer = &outer_scope, .number = ++scopes_};
        for (const Port& input : stored.inputs) scope.names[input.name] = scope.own(input.name);
        for (const Node& node : stored.nodes) {
            for (const std::string& output : node.outputs) scope.names[output] = scope.own(output);
        }
        Graph graph{.opset = outer.opset,
                    .by_pytorch = outer.by_pytorch,
                    .inputs = stored.inputs,
                    .outputs = stored.outputs,
                    .depth = outer.depth + 1,
                    .loop_limit = outer.loop_limit};
        for (auto* ports : {&graph.inputs, &graph.outputs}) {
            for (Port& port : *ports) {
                port.name = counted_name(scope, port.name);
                if (port.shape) count_bytes(scope, port.shape->size() * sizeof(std::int64_t));
            }
        }
        add_nodes(stored.nodes, scope, graph);
        graph.captured = free_names(graph);
        return std::make_shared<const Graph>(std::move(graph));
    }

    void add_call(const Node& node, Graph& graph) {
        const auto& [body, defaults] = functions_.at(node.op);
        const Call call{name_of(node), body.opset, node.attributes, defaults};
        require(node.inputs.size() <= body.inputs.size() && node.outputs.size() <= body.outputs.size(), file_,
                "{} '{}' has {} inputs and {} outputs, but that local function has {} and {}", node.op, call.path,
                node.inputs.size(), node.outputs.size(), body.inputs.size(), body.outputs.size());
        Scope scope{.call = &call, .number = ++scopes_};
        for (std::size_t i = 0; i < body.inputs.size(); ++i) {
            count_bytes(scope, body.inputs[i].name.size());
            scope.names[body.inputs[i].name] = i < node.inputs.size() ? node.inputs[i] : "";
        }
        for (std::size_t i = 0; i < node.outputs.size(); ++i) {
            const std::string& name = body.outputs[i].name;
            count_bytes(scope, name.size());
            if (node.outputs[i].empty() || scope.names.emplace(name, node.outputs[i]).second) continue;
            // The function returns one of its inputs, or one value twice.
            graph.nodes.push_back({.op = "Identity",
                                   .inputs = {counted_name(scope, name)},
                                   .outputs = {node.outputs[i]},
                                   .opset = body.opset});
        }
        add_nodes(body.nodes, scope, graph);
    }

    std::string_view file_;
    const LocalFunctions& functions_;
    std::int64_t scopes_ = 0;
    std::size_t bytes_ = 0;
};

}  // namespace

void inline_functions(std::string_view file, Graph& graph, const LocalFunctions& functions) {
    CallCheck(file, functions).of_nodes(graph.nodes);
    Inliner(file, functions).add_nodes(std::exchange(graph.nodes, {}), {}, graph);
}

}  // namespace tilegrad::detail::onnx
