#include "tilegrad/onnx/import/node_reader.hpp"

#include <algorithm>

namespace tilegrad::detail::onnx {

bool NodeReader::is_initializer(std::size_t input) const {
    return has_input(input) && std::ranges::count(graph_.initializers, node_.inputs[input], &Initializer::name) > 0;
}

void NodeReader::need(const std::string& name) {
    if (!has(name)) refuse("no attribute " + name);
}

Names NodeReader::refusals() const {
    Names all = refusals_;
    for (const auto& [name, value] : node_.attributes) {
        // The first opsets had a hint for memory reuse on many ops.
        if (asked_.contains(name) || name == "consumed_inputs") continue;
        all.push_back("attribute " + name + (value.index() == 0 ? " of this type" : ""));
    }
    return all;
}

Ints list_from(const Tensor& input, const Ints& attribute) {
    return input.defined() ? Ints(input.to_vector<std::int64_t>()) : attribute;
}

Number number_from(const Tensor& input) {
    return is_floating(input.dtype()) ? Number(input.item<double>()) : Number(input.item<std::int64_t>());
}

}  // namespace tilegrad::detail::onnx
