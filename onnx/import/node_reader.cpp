#include "tilegrad/onnx/import/node_reader.hpp"

#include <algorithm>

#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/warn.hpp"
#include "tilegrad/io/stored.hpp"

namespace tilegrad::detail::onnx {

bool Arguments::is_constant(std::size_t i) const {
    return !at(i).defined() || ((varying >> i & 1U) == 0 && !is_tracked(at(i)));
}

bool NodeReader::is_initializer(std::size_t input) const {
    return has_input(input) && std::ranges::count(graph_.initializers, node_.inputs[input], &Initializer::name) > 0;
}

bool NodeReader::is_used(std::size_t output) const {
    if (!has_output(output)) return false;
    const std::string& name = node_.outputs[output];
    return std::ranges::count(graph_.outputs, name, &Port::name) > 0 ||
           std::ranges::any_of(graph_.nodes, [&](const Node& node) {
               return std::ranges::count(node.inputs, name) + std::ranges::count(node.captured, name) > 0;
           });
}

std::optional<DType> NodeReader::dtype(const std::string& name) {
    if (!has(name)) return std::nullopt;
    const std::int64_t code = integer(name, 0);
    if (!dtype_from_code(code)) refuse("the type " + dtype_name(code));
    return dtype_from_code(code);
}

void NodeReader::need(const std::string& name) {
    if (!has(name)) refuse("no attribute " + name);
}

Names NodeReader::refusals() const {
    Names all = refusals_;
    for (const auto& [name, value] : node_.attributes) {
        // The first opsets had a hint for memory reuse on many ops.
        if (asked_.contains(name) || name == "consumed_inputs") continue;
        all.push_back(node_.op + " with attribute " + name + (value.index() == 0 ? " of this type" : ""));
    }
    return all;
}

Ints list_from(const Tensor& input, const Ints& attribute) {
    return input.defined() ? Ints(input.to_vector<std::int64_t>()) : attribute;
}

void require_list_of_axes(std::int64_t count, std::int64_t per_axis) {
    if (std::cmp_greater(ceil_div(count, per_axis), max_stored_rank))
        throw Error(
            fmt::format("it is given a list of {} values, and the limit is {} axes", count, max_stored_rank));
}

Ints axis_list_from(const Tensor& input, const Ints& attribute, std::int64_t per_axis) {
    require_list_of_axes(input.defined() ? input.numel() : std::ssize(attribute), per_axis);
    return list_from(input, attribute);
}

void warn_if_tracked(std::string_view op, std::string_view what, const Tensor& input) {
    if (!input.defined() || !is_tracked(input)) return;
    warn(op,
         "no gradient goes back through its {}, which depends on a tracked tensor. Detach that input of the model, "
         "or name that weight in the buffers of LoadOptions",
         what);
}

Number number_from(const Tensor& input) {
    return is_floating(input.dtype()) ? Number(input.item<double>()) : Number(input.item<std::int64_t>());
}

}  // namespace tilegrad::detail::onnx
