#include <algorithm>
#include <memory>

#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/io/file.hpp"
#include "tilegrad/io/stored.hpp"
#include "tilegrad/onnx/proto.hpp"

namespace tilegrad::detail::onnx {
namespace {

/// In the order of DType.
constexpr pb::TensorProto::DataType dtype_codes[] = {
    pb::TensorProto::BOOL,     pb::TensorProto::UINT8, pb::TensorProto::INT8,
    pb::TensorProto::INT32,    pb::TensorProto::INT64, pb::TensorProto::FLOAT16,
    pb::TensorProto::BFLOAT16, pb::TensorProto::FLOAT, pb::TensorProto::DOUBLE};

void set_graph(pb::GraphProto& proto, const Graph& graph);

void set_attribute(pb::AttributeProto& proto, const AttributeValue& value) {
    if (const auto* integer = std::get_if<std::int64_t>(&value)) {
        proto.set_type(pb::AttributeProto::INT);
        proto.set_i(*integer);
    } else if (const auto* real = std::get_if<double>(&value)) {
        proto.set_type(pb::AttributeProto::FLOAT);
        proto.set_f(static_cast<float>(*real));
    } else if (const auto* text = std::get_if<std::string>(&value)) {
        proto.set_type(pb::AttributeProto::STRING);
        proto.set_s(*text);
    } else if (const auto* integers = std::get_if<Ints>(&value)) {
        proto.set_type(pb::AttributeProto::INTS);
        proto.mutable_ints()->Add(integers->begin(), integers->end());
    } else if (const auto* reals = std::get_if<Reals>(&value)) {
        proto.set_type(pb::AttributeProto::FLOATS);
        for (const double number : *reals) proto.add_floats(static_cast<float>(number));
    } else if (const auto* texts = std::get_if<Names>(&value)) {
        proto.set_type(pb::AttributeProto::STRINGS);
        for (const std::string& next : *texts) proto.add_strings(next);
    } else if (const auto* graph = std::get_if<Subgraph>(&value)) {
        proto.set_type(pb::AttributeProto::GRAPH);
        proto.mutable_g()->set_name("body");
        set_graph(*proto.mutable_g(), **graph);
    } else {
        proto.set_type(pb::AttributeProto::TENSOR);
        set_tensor(*proto.mutable_t(), std::get<Tensor>(value));
    }
}

void set_node(pb::NodeProto& proto, const Node& node) {
    proto.set_op_type(node.op);
    proto.set_name(node.outputs.front());
    for (const std::string& input : node.inputs) proto.add_input(input);
    for (const std::string& output : node.outputs) proto.add_output(output);
    for (const auto& [name, value] : node.attributes) {
        pb::AttributeProto& attribute = *proto.add_attribute();
        attribute.set_name(name);
        set_attribute(attribute, value);
    }
}

void set_port(pb::ValueInfoProto& proto, const Port& port) {
    proto.set_name(port.name);
    auto& type = *proto.mutable_type()->mutable_tensor_type();
    type.set_elem_type(static_cast<int>(dtype_code(port.dtype)));
    if (!port.shape) return;
    auto& shape = *type.mutable_shape();
    for (const std::int64_t length : *port.shape) {
        auto& axis = *shape.add_dim();
        if (length >= 0) axis.set_dim_value(length);
    }
    for (const auto& [axis, name] : port.axis_names) shape.mutable_dim(static_cast<int>(axis))->set_dim_param(name);
}

/// All but the initializers.
void set_graph(pb::GraphProto& proto, const Graph& graph) {
    for (const Port& input : graph.inputs) set_port(*proto.add_input(), input);
    for (const Port& output : graph.outputs) set_port(*proto.add_output(), output);
    for (const Node& node : graph.nodes) set_node(*proto.add_node(), node);
}

void require_room(const std::filesystem::path& path, std::uint64_t bytes) {
    require(bytes <= max_model_bytes, path.string(),
            "the model takes {} bytes, and an ONNX file holds {}; save the weights as safetensors instead", bytes,
            max_model_bytes);
}

void write_file(const std::filesystem::path& path, pb::ModelProto& model, const Tensors& initializers) {
    auto& protos = *model.mutable_graph()->mutable_initializer();
    const auto dtype = [&](int i) { return dtype_from_code(protos[i].data_type()).value(); };
    std::uint64_t bytes = 0;
    for (int i = 0; i < protos.size(); ++i)
        bytes += static_cast<std::uint64_t>(initializers[i].numel()) * size_of(dtype(i));
    require_room(path, bytes);
    for (int i = 0; i < protos.size(); ++i) set_tensor(protos[i], converted(initializers[i], dtype(i)));
    require_room(path, model.ByteSizeLong());
    AtomicFile file(path);
    file.write(model.SerializeAsString());
    file.commit();
}

}  // namespace

std::optional<DType> dtype_from_code(std::int64_t code) {
    const auto* found = std::ranges::find(dtype_codes, code);
    return found == std::end(dtype_codes) ? std::nullopt : std::optional(static_cast<DType>(found - dtype_codes));
}

std::int64_t dtype_code(DType dtype) { return dtype_codes[static_cast<int>(dtype)]; }

std::string dtype_name(std::int64_t code) {
    if (code < 0 || code > pb::TensorProto::DataType_MAX) return fmt::format("number {}", code);
    return pb::TensorProto::DataType_Name(static_cast<pb::TensorProto::DataType>(code));
}

void clear_data(pb::TensorProto& proto) {
    const std::unique_ptr<std::string> freed(proto.release_raw_data());
    proto.clear_float_data();
    proto.clear_double_data();
    proto.clear_int32_data();
    proto.clear_int64_data();
    proto.clear_external_data();
    proto.clear_data_location();
}

void set_tensor(pb::TensorProto& proto, const Tensor& value) {
    clear_data(proto);
    proto.set_data_type(static_cast<int>(dtype_code(value.dtype())));
    proto.mutable_dims()->Assign(value.shape().begin(), value.shape().end());
    proto.set_raw_data(std::string(RowMajorBytes(value).view()));
}

void write_model(const std::filesystem::path& path, const Graph& graph) {
    pb::ModelProto model;
    // The oldest version that has the opset, for the sake of old runtimes.
    model.set_ir_version(graph.opset <= 18 ? 8 : 9);
    model.set_producer_name("tilegrad");
    model.add_opset_import()->set_version(graph.opset);
    pb::GraphProto& proto = *model.mutable_graph();
    proto.set_name("main");
    set_graph(proto, graph);
    Tensors values;
    for (const auto& [name, value, role] : graph.initializers) {
        pb::TensorProto& initializer = *proto.add_initializer();
        initializer.set_name(name);
        initializer.set_data_type(static_cast<int>(dtype_code(value.dtype())));
        initializer.set_doc_string(role == Role::Parameter ? parameter_doc : buffer_doc);
        values.push_back(value);
    }
    write_file(path, model, values);
}

void rewrite_model(const std::filesystem::path& path, const std::string& shell, const Tensors& values) {
    pb::ModelProto model;
    require(model.ParseFromString(shell), path.string(), "the graph is too large to be written again");
    write_file(path, model, values);
}

}  // namespace tilegrad::detail::onnx
