// A tape as a Graphviz graph: a box per op, an oval per leaf, and an arrow per tensor that gradients flow through.

#include <map>

#include "tilegrad/autograd/inspect.hpp"
#include "tilegrad/autograd/recording.hpp"
#include "tilegrad/framework/format.hpp"

namespace tilegrad {
namespace {

using namespace detail;

/// `text` as it may stand between quotes, where Graphviz also reads backslashes and HTML entities.
std::string quoted_text(std::string_view text) {
    std::string result;
    for (const char letter : text) {
        if (letter == '"' || letter == '\\') result += '\\';
        result += letter == '\n' ? "\\n" : (letter == '&' ? "&amp;" : std::string(1, letter));
    }
    return '"' + result + '"';
}

std::string label_of(const Entry& entry) {
    std::string label(entry.name());
    for (const Attribute& attribute : entry.type->attributes(entry.op)) {
        const auto show = [](const auto& value) {
            if constexpr (requires { to_string(value).size(); }) {
                return value.empty() ? std::string() : to_string(value);
            } else {
                return fmt::format("{}", value);
            }
        };
        const std::string value = std::visit(show, attribute.value);
        if (!value.empty()) label += fmt::format("\n{} = {}", attribute.name, value);
    }
    return label;
}

std::string label_of(const Slot& slot) {
    return fmt::format("{} {}", to_string(slot.dtype), to_string(slot.shape));
}

}  // namespace

std::string to_dot(const Tape& tape, const NamedTensors& names) {
    const auto [recording, first_entry] = Recording::extent_of(tape);
    std::map<const Slot*, std::string> titles;
    for (const auto& [name, tensor] : names) {
        if (tensor.defined()) titles.emplace(recording.known_slot(tensor), name + '\n');
    }
    std::string nodes;
    std::string edges;
    std::map<const Slot*, std::string> sources;  ///< The node that each tensor comes from.
    std::map<std::size_t, const Slot*> unused;
    for (std::size_t position = first_entry; position < recording.entries().size(); ++position) {
        const Entry& entry = *recording.entries()[position];
        if (entry.is_released()) continue;
        const std::string node = fmt::format("op{}", position);
        nodes += fmt::format("    {} [shape=box, label={}];\n", node, quoted_text(label_of(entry)));
        for (const Link& link : entry.inputs) {
            if (link.slot == nullptr) continue;
            const auto [source, is_new] = sources.emplace(link.slot, fmt::format("tensor{}", link.slot->index));
            if (is_new) {
                nodes += fmt::format("    {} [style=filled, fillcolor=lightblue, label={}];\n", source->second,
                                     quoted_text(titles[link.slot] + label_of(*link.slot)));
            }
            std::string label = source->second.starts_with("op") ? titles[link.slot] + label_of(*link.slot) : "";
            if (link.saved.defined()) label += label.empty() ? "saved" : "\nsaved";
            edges += fmt::format("    {} -> {} [label={}];\n", source->second, node, quoted_text(label));
            unused.erase(link.slot->index);
        }
        for (const Link& link : entry.outputs) {
            if (link.slot == nullptr) continue;
            sources[link.slot] = node;
            unused[link.slot->index] = link.slot;
        }
    }
    for (const auto& [index, slot] : unused) {
        nodes += fmt::format("    tensor{} [label={}];\n", index, quoted_text(titles[slot] + label_of(*slot)));
        edges += fmt::format("    {} -> tensor{};\n", sources[slot], index);
    }
    return "digraph tape {\n    node [fontname=Helvetica, fontsize=11];\n    edge [fontname=Helvetica, "
           "fontsize=9];\n" +
           nodes + edges + "}\n";
}

}  // namespace tilegrad
