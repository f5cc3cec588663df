#include <algorithm>
#include <set>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/onnx/proto.hpp"

namespace tilegrad::detail::onnx {
namespace {

/// Adds the names that a node or its subgraphs read.
void add_reads(const pb::NodeProto& node, Names& names) {
    names.insert(names.end(), node.input().begin(), node.input().end());
    for (const auto& attribute : node.attribute()) {
        for (const auto& inner : attribute.g().node()) add_reads(inner, names);
        for (const auto& output : attribute.g().output()) names.push_back(output.name());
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
        described[name].set_name(name);
        *graph.add_output() = described[name];
    }

    std::set<std::string> needed;
    for (Names open = outputs; !open.empty();) {
        const std::string name = std::move(open.back());
        open.pop_back();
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
}

}  // namespace tilegrad::detail::onnx
