#include "tilegrad/onnx/export/translation.hpp"

#include <set>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail::onnx {
namespace {

DType working_dtype(Works works, const CallGraph::Call& call) {
    const DType dtype = works == Works::OnOperands
                            ? result_dtype(call.inputs.front().tensor, call.inputs.back().tensor)
                            : call.outputs.front().tensor.dtype();
    return works == Works::InOutputType || is_floating(dtype) ? dtype : DType::Int64;
}

void translate_call(TracedGraph& traced, const CallGraph::Call& call, std::map<int, std::string>& names) {
    Graph& graph = traced.graph;
    const Translator* translator = call.is_custom ? nullptr : find_translator(call.op);
    require(translator != nullptr, call.op, "{}",
            call.is_custom ? "its forward is not made of tilegrad's ops alone" : "ONNX has no such op");
    Translation translation(graph, call, names, working_dtype(translator->works, call));
    require(translation.dtype() != DType::BFloat16, call.op,
            "most ONNX ops of opset {} take no bfloat16; convert to float32", graph.opset);
    Names outputs = translator->translate(translation).names;
    if (translator->works == Works::OnNumbers) {
        outputs[0] = translation.cast(outputs[0], translation.dtype(), translation.output().dtype());
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        names[call.outputs.at(i).id] = outputs[i];
        traced.shapes[outputs[i]] = call.outputs[i].tensor.shape();
    }
    Names inputs;
    for (const CallGraph::Value& input : call.inputs) {
        if (names.contains(input.id)) inputs.push_back(names.at(input.id));
    }
    traced.parts.push_back({&call, inputs, outputs, graph.nodes.size()});
}

TracedGraph translate_at(std::int64_t opset, std::string_view file, const CallGraph& trace,
                         const Names& input_names, const Names& output_names) {
    TracedGraph traced{.graph = {.opset = opset, .loop_limit = max_elements}};
    Graph& graph = traced.graph;
    std::map<int, std::string> names;
    for (std::size_t i = 0; i < trace.inputs.size(); ++i) {
        const Tensor& input = trace.inputs[i].tensor;
        graph.inputs.push_back({input_names[i], input.dtype(), input.shape()});
        names[trace.inputs[i].id] = input_names[i];
        traced.shapes[input_names[i]] = input.shape();
    }
    for (const auto& [initializer, id] : trace.weights) {
        graph.initializers.push_back(initializer);
        names[id] = initializer.name;
    }
    std::set<std::string> refusals;
    for (const CallGraph::Call& call : trace.calls) {
        try {
            translate_call(traced, call, names);
        } catch (const Error& error) {
            refusals.insert(error.what());
            for (const CallGraph::Value& output : call.outputs) names[output.id] = "refused";
        }
    }
    std::string list;
    for (const std::string& refusal : refusals) list += "\n  " + refusal;
    require(list.empty(), file, "nothing was written, as these have no exact ONNX form:{}", list);

    for (std::size_t i = 0; i < trace.outputs.size(); ++i) {
        const Tensor& output = trace.outputs[i].tensor;
        const int id = trace.outputs[i].id;
        require(id == CallGraph::constant || names.contains(id), file,
                "nothing was written, as the output '{}' has no exact ONNX form", output_names[i]);
        const std::string result = id == CallGraph::constant ? GraphWriter(graph).constant(output) : names.at(id);
        graph.nodes.push_back({.op = "Identity", .inputs = {result}, .outputs = {output_names[i]}});
        graph.outputs.push_back({output_names[i], output.dtype(), output.shape()});
    }
    traced.parts.push_back({nullptr, {}, {}, graph.nodes.size()});
    return traced;
}

}  // namespace

decltype(Attribute::value) attribute_of(const Attributes& attributes, std::string_view name) {
    const auto found = std::ranges::find(attributes, name, &Attribute::name);
    require(found != attributes.end(), "export", "an op lacks the attribute '{}'", name);
    return found->value;
}

Names GraphWriter::add_with_outputs(std::string op, Names inputs, NodeAttributes attributes, std::size_t outputs) {
    while (!inputs.empty() && inputs.back().empty()) inputs.pop_back();
    Names names;
    for (std::size_t i = 0; i < outputs; ++i)
        names.push_back(fmt::format("{}{}_{}:{}", prefix_, op, graph_.nodes.size(), i));
    graph_.nodes.push_back({std::move(op), std::move(inputs), names, std::move(attributes)});
    return names;
}

std::string GraphWriter::add(std::string op, Names inputs, NodeAttributes attributes) {
    return add_with_outputs(std::move(op), std::move(inputs), std::move(attributes), 1)[0];
}

std::string GraphWriter::constant(const Tensor& value) { return add("Constant", {}, {{"value", value}}); }

std::string GraphWriter::list(const Ints& values) {
    return constant(from_vector(std::vector<std::int64_t>(values.begin(), values.end()), {std::ssize(values)}));
}

std::string GraphWriter::index(std::int64_t value) { return constant(from_vector({value}, {})); }

std::string GraphWriter::cast(const std::string& x, DType from, DType to) {
    return from == to ? x : add("Cast", {x}, {{"to", dtype_code(to)}});
}

std::string GraphWriter::reduce(const std::string& op, const std::string& x, const Ints& axes, bool keep_axes) {
    NodeAttributes attributes = {{"keepdims", std::int64_t{keep_axes}}};
    if (axes.empty()) return add(op, {x}, attributes);
    if (opset() >= 18 || op == "ReduceSum") return add(op, {x, list(axes)}, attributes);
    attributes["axes"] = axes;
    return add(op, {x}, attributes);
}

std::string GraphWriter::reshape(const std::string& x, const Shape& shape) {
    NodeAttributes attributes;
    if (std::ranges::count(shape, 0) > 0) attributes["allowzero"] = std::int64_t{1};
    return add("Reshape", {x, list(shape)}, attributes);
}

std::string GraphWriter::slice(const std::string& x, std::int64_t axis, std::int64_t begin, std::int64_t end,
                               std::int64_t step) {
    return add("Slice", {x, list({begin}), list({end}), list({axis}), step == 1 ? "" : list({step})});
}

std::string Translation::x_as(std::size_t i, DType dtype) {
    const Tensor& tensor = input(i);
    const int id = call_.inputs[i].id;
    if (!tensor.defined()) return {};
    if (id == CallGraph::constant) return constant(tensor.to(dtype));
    if (!names_.contains(id)) refuse("it reads a further output of an op, which ONNX's form of that op lacks");
    return cast(names_.at(id), tensor.dtype(), dtype);
}

Names Translation::all_x() {
    Names all;
    for (std::size_t i = 0; i < input_count(); ++i) all.push_back(x(i));
    return all;
}

std::string Translation::number(double value) { return constant(full({}, value, dtype_)); }

bool Translation::has(std::string_view name) const {
    return std::ranges::count(call_.attributes, name, &Attribute::name) > 0;
}

void Translation::refuse(std::string_view reason) const { fail(call_.op, "{}", reason); }

const Translator* find_translator(std::string_view op) {
    for (const auto family :
         {elementwise_translators(), tensor_translators(), indexing_translators(), layer_translators(),
          sequence_translators(), vision_translators(), spatial_translators(), resize_translators()}) {
        const auto found = std::ranges::find(family, op, &Translator::op);
        if (found != family.end()) return &*found;
    }
    return nullptr;
}

bool counts_values(const CallGraph::Call& call) {
    return !call.is_custom && (call.op == "nonzero" || call.op == "nms");
}

TracedGraph translate(std::string_view file, const CallGraph& trace, const Names& input_names,
                      const Names& output_names) {
    TracedGraph traced = translate_at(base_opset, file, trace, input_names, output_names);
    const std::int64_t needed = traced.graph.opset;
    return needed == base_opset ? traced : translate_at(needed, file, trace, input_names, output_names);
}

}  // namespace tilegrad::detail::onnx
