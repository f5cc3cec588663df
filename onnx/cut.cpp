#include <algorithm>
#include <set>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/onnx/proto.hpp"

namespace tilegrad::detail::onnx {
namespace {

/// Adds the names that a node reads, and those that its subgraphs read from outside.
void add_reads(const pb::NodeProto& node, std::set<std::string>& names) {
    names.insert(node.input().begin(), node.input().end());
    for (const auto& attribute : node.attribute()) {
        const pb::GraphProto& body = attribute.g();
        std::set<std::string> free;
        for (const auto& inner : body.node()) add_reads(inner, free);
        for (const auto& output : body.output()) free.insert(output.name());
        for (const auto& input : body.input()) free.erase(input.name());
        for (const auto& initializer : body.initializer()) free.erase(initializer.name());
        for (const auto& inner : body.node()) {
            for (const std::string& output : inner.output()) free.erase(output);
        }
        names.merge(free);
    }
}

template <class List, class Test>
void keep_if(List& list, Test keeps) {
    list.erase(std::stable_partition(list.begin(), list.end(), keeps), list.end());
}

}  // namespace

void cut(std::string_view file, pb::GraphProto& graph, const Names& outputs) {
    std::map<std::string, const pb::NodeProto*> producers;
    for (const auto& node : graph.node()) {
        for (const std::string& name : node.output()) producers[name] = &node;
    }
    producers.erase("");
    std::map<std::string, pb::ValueInfoProto> described;
    for (const auto* list : {&graph.value_info(), &graph.output()}) {
        for (const auto& value : *list) described[value.name()] = value;
    }
    graph.clear_output();
    for (const std::string& name : outputs) {
        require(producers.contains(name), file, "the options ask for the output '{}', but no node gives it", name);
        require(std::ranges::count(outputs, name) == 1, file, "the options ask for the output '{}' twice", name);
        described[name].set_name(name);
        *graph.add_output() = described[name];
    }

    std::set<std::string> needed;
    for (std::set<std::string> open(outputs.begin(), outputs.end()); !open.empty();) {
        const std::string name = std::move(open.extract(open.begin()).value());
        if (!name.empty() && needed.insert(name).second && producers.contains(name))
            add_reads(*producers[name], open);
    }
    const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
    const auto names_needed = [&](const auto& value) { return is_needed(value.name()); };
    keep_if(*graph.mutable_node(),
            [&](const pb::NodeProto& node) { return std::ranges::any_of(node.output(), is_needed); });
    keep_if(*graph.mutable_input(), names_needed);
    keep_if(*graph.mutable_initializer(), names_needed);
    keep_if(*graph.mutable_value_info(), names_needed);
    keep_if(*graph.mutable_sparse_initializer(), [&](const auto& sparse) { return names_needed(sparse.values()); });
}

std::string with_output_types(const std::string& shell, const std::map<std::string, Tensor>& results) {
    pb::ModelProto model;
    require(model.ParseFromString(shell), "onnx::Model::save", "the graph is too large to be written again");
    for (pb::ValueInfoProto& output : *model.mutable_graph()->mutable_output()) {
        if (has_tensor_type(output)) continue;
        const Tensor& result = results.at(output.name());
        auto& type = *output.mutable_type()->mutable_tensor_type();
        type.set_elem_type(static_cast<int>(dtype_code(result.dtype())));
        auto& axes = *type.mutable_shape()->mutable_dim();
        while (axes.size() < result.rank()) axes.Add();
    }
    return model.SerializeAsString();
}

}  // namespace tilegrad::detail::onnx
