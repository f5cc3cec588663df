#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/io/formats.hpp"
#include "tilegrad/io/stored.hpp"
#include "tilegrad/onnx/functions.hpp"
#include "tilegrad/onnx/proto.hpp"

namespace tilegrad::detail::onnx {
namespace fs = std::filesystem;
namespace {

template <class Message>
Message parse_file(const fs::path& path, std::string_view kind) {
    const InputFile file(path);
    require(file.size() > 0, file.name(), "the file is empty");
    Message message;
    if (file.size() > max_model_bytes || !message.ParseFromString(file.read_string(0, file.size(), kind))) {
        refuse_other_format(file, onnx_format);
        require(file.size() <= max_model_bytes, file.name(),
                "not an ONNX {}: it has {} bytes, and the format's limit is {}", kind, file.size(),
                max_model_bytes);
        fail(file.name(), "the file is truncated or corrupt, or not an ONNX {}", kind);
    }
    return message;
}

Tensor read_external(const std::string& subject, const fs::path& model, const pb::TensorProto& proto,
                     const Shape& shape, StoredType type) {
    std::map<std::string, std::string> entries;
    for (const auto& entry : proto.external_data()) entries[entry.key()] = entry.value();
    const auto number = [&](const std::string& key, std::uint64_t value) {
        const std::string& text = entries[key];
        const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
        require(text.empty() || (error == std::errc() && end == text.data() + text.size()), subject,
                "the {} of its external data is '{}'; expected a count of bytes", key, text);
        return value;
    };
    const std::uint64_t bytes = stored_bytes(subject, shape, type);
    require(number("length", bytes) == bytes, subject,
            "shape {} takes {} bytes, but its external data has length {}", shape, bytes, entries["length"]);
    const std::uint64_t offset = number("offset", 0);
    const fs::path path = companion_file(subject, "external data", model, entries["location"]);
    try {
        const InputFile file(path);
        file.require_bytes(offset, bytes, "the tensor");
        return read_stored(subject, shape, type, false,
                           [&](void* target, std::size_t count) { file.read(offset, target, count); });
    } catch (const Error& error) {
        fail(subject, "its external data: {}", error.what());
    }
}

/// Tensors without raw data keep each element in a field that may be wider than it.
template <class Field>
Tensor read_field(const std::string& subject, const Field& field, const Shape& shape, StoredType type) {
    const std::uint64_t count = stored_bytes(subject, shape, type) / type.bytes;
    require(count == static_cast<std::uint64_t>(field.size()), subject,
            "shape {} has {} elements, but the data has {}", shape, count, field.size());
    return read_stored(subject, shape, type, false, [&](void* target, std::size_t /*bytes*/) {
        for (std::size_t i = 0; i < count; ++i)
            std::memcpy(static_cast<char*>(target) + i * type.bytes, field.data() + i, type.bytes);
    });
}

/// An undefined tensor if no tensor has its type.
Tensor read_tensor(const fs::path& model, const pb::TensorProto& proto) {
    const std::optional<DType> dtype = dtype_from_code(proto.data_type());
    if (!dtype) return {};
    const std::string subject = fmt::format("{}: tensor '{}'", model.string(), proto.name());
    const Shape shape(proto.dims().begin(), proto.dims().end());
    const StoredType type = stored_type(*dtype);
    if (proto.data_location() == pb::TensorProto::EXTERNAL)
        return read_external(subject, model, proto, shape, type);
    if (proto.has_raw_data()) {
        const std::uint64_t bytes = stored_bytes(subject, shape, type);
        require(bytes == proto.raw_data().size(), subject, "shape {} of {} takes {} bytes, but the data has {}",
                shape, *dtype, bytes, proto.raw_data().size());
        return read_stored(subject, shape, type, false, [&](void* target, std::size_t count) {
            std::memcpy(target, proto.raw_data().data(), count);
        });
    }
    switch (*dtype) {
        case DType::Float32: return read_field(subject, proto.float_data(), shape, type);
        case DType::Float64: return read_field(subject, proto.double_data(), shape, type);
        case DType::Int64: return read_field(subject, proto.int64_data(), shape, type);
        default: return read_field(subject, proto.int32_data(), shape, type);
    }
}

/// A tensor that stays in the graph when the model is saved, which may be to a folder without its external data.
AttributeValue read_constant(const fs::path& model, pb::TensorProto& proto) {
    Tensor value = read_tensor(model, proto);
    if (!value.defined()) return {};
    if (proto.data_location() == pb::TensorProto::EXTERNAL) set_tensor(proto, value);
    return value;
}

/// The values of a message's field of strings or messages. Older ONNX libraries lack some fields, so those are
/// found by their numbers.
Names field_values(const google::protobuf::MessageLite& message, int field_number) {
    google::protobuf::UnknownFieldSet fields;
    Names values;
    if (!fields.ParseFromString(message.SerializeAsString())) return values;
    for (int i = 0; i < fields.field_count(); ++i) {
        const auto& field = fields.field(i);
        if (field.number() == field_number && field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED)
            values.emplace_back(field.length_delimited());
    }
    return values;
}

Subgraph read_subgraph(const fs::path& model, pb::GraphProto& proto);

AttributeValue read_attribute(const fs::path& model, pb::AttributeProto& proto) {
    if (!proto.ref_attr_name().empty()) return AttributeReference{proto.ref_attr_name()};
    switch (proto.type()) {
        case pb::AttributeProto::INT: return std::int64_t{proto.i()};
        case pb::AttributeProto::FLOAT: return double{proto.f()};
        case pb::AttributeProto::STRING: return proto.s();
        case pb::AttributeProto::INTS: return Ints(proto.ints().begin(), proto.ints().end());
        case pb::AttributeProto::FLOATS: return Reals(proto.floats().begin(), proto.floats().end());
        case pb::AttributeProto::STRINGS: return Names(proto.strings().begin(), proto.strings().end());
        case pb::AttributeProto::TENSOR: return read_constant(model, *proto.mutable_t());
        case pb::AttributeProto::GRAPH: return read_subgraph(model, *proto.mutable_g());
        default: return {};
    }
}

bool is_default_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

template <class Message>
std::int64_t default_opset(const Message& proto) {
    std::int64_t opset = 0;
    for (const auto& import : proto.opset_import()) {
        if (is_default_domain(import.domain())) opset = import.version();
    }
    return opset;
}

/// How a node's op or a local function is spelled: "domain.name:overload", without the parts that it lacks.
template <class Message>
std::string op_name(const Message& proto, const std::string& name, int overload_field) {
    const Names overload = field_values(proto, overload_field);
    return (is_default_domain(proto.domain()) ? name : proto.domain() + "." + name) +
           (overload.empty() || overload.back().empty() ? "" : ":" + overload.back());
}

Node read_node(const fs::path& model, pb::NodeProto& proto) {
    constexpr int overload_field = 8;
    Node node{.inputs = {proto.input().begin(), proto.input().end()},
              .outputs = {proto.output().begin(), proto.output().end()},
              .name = proto.name()};
    // The attributes may hold large tensors, which the search for the overload would copy.
    google::protobuf::RepeatedPtrField<pb::AttributeProto> attributes;
    attributes.Swap(proto.mutable_attribute());
    node.op = op_name(proto, proto.op_type(), overload_field);
    attributes.Swap(proto.mutable_attribute());
    for (auto& attribute : *proto.mutable_attribute())
        node.attributes[attribute.name()] = read_attribute(model, attribute);
    return node;
}

Port read_port(const pb::ValueInfoProto& proto, Names& unsupported) {
    Port port{.name = proto.name()};
    const auto& type = proto.type().tensor_type();
    if (const std::optional<DType> dtype = dtype_from_code(type.elem_type())) {
        port.dtype = *dtype;
    } else {
        unsupported.push_back(fmt::format(
            "the type {} of input '{}'",
            proto.type().has_tensor_type() ? dtype_name(type.elem_type()) : "other than a tensor", port.name));
    }
    if (type.has_shape()) {
        port.shape.emplace();
        for (const auto& axis : type.shape().dim()) {
            port.shape->push_back(axis.has_dim_value() && axis.dim_value() >= 0 ? axis.dim_value()
                                                                                : Port::any_length);
        }
    }
    return port;
}

Subgraph read_subgraph(const fs::path& model, pb::GraphProto& proto) {
    Graph graph;
    for (const auto& input : proto.input()) graph.inputs.push_back({.name = input.name()});
    for (const auto& output : proto.output()) {
        Names unsupported;
        const Port port = read_port(output, unsupported);
        graph.outputs.push_back(unsupported.empty() ? port : Port{.name = output.name()});
    }
    for (auto& tensor : *proto.mutable_initializer())
        graph.nodes.push_back({.op = "Constant",
                               .outputs = {tensor.name()},
                               .attributes = {{"value", read_constant(model, tensor)}}});
    for (auto& node : *proto.mutable_node()) graph.nodes.push_back(read_node(model, node));
    return std::make_shared<const Graph>(std::move(graph));
}

LocalFunctions read_functions(const fs::path& path, pb::ModelProto& model) {
    constexpr int defaults_field = 11;
    constexpr int overload_field = 13;
    LocalFunctions functions;
    for (auto& proto : *model.mutable_functions()) {
        const std::string op = op_name(proto, proto.name(), overload_field);
        require(!functions.contains(op), path.string(), "the local function {} is defined twice", op);
        auto& [body, defaults] = functions[op];
        body.opset = default_opset(proto);
        for (const std::string& name : proto.input()) body.inputs.push_back({.name = name});
        for (const std::string& name : proto.output()) body.outputs.push_back({.name = name});
        for (auto& node : *proto.mutable_node()) body.nodes.push_back(read_node(path, node));
        for (const std::string& bytes : field_values(proto, defaults_field)) {
            pb::AttributeProto attribute;
            require(attribute.ParseFromString(bytes) && attribute.t().data_location() != pb::TensorProto::EXTERNAL,
                    path.string(), "a default attribute of the local function {} is corrupt or has external data",
                    op);
            defaults[attribute.name()] = read_attribute(path, attribute);
        }
    }
    return functions;
}

/// The value for `key` among a message's `metadata_props`.
std::string metadata(const google::protobuf::MessageLite& message, int field_number, std::string_view key) {
    for (const std::string& bytes : field_values(message, field_number)) {
        pb::StringStringEntryProto entry;
        if (entry.ParseFromString(bytes) && entry.key() == key) return entry.value();
    }
    return {};
}

/// PyTorch's exporter lists the module's parameters. An initializer comes from one if it has its name, was folded
/// from it, or is the bias that a batch norm left when it was folded into that weight.
void read_pytorch_roles(const pb::GraphProto& proto, std::vector<Initializer>& initializers) {
    constexpr int graph_metadata = 16;
    constexpr int value_metadata = 4;
    const std::string signature =
        metadata(proto, graph_metadata, "pkg.torch.export.ExportedProgram.graph_signature");
    if (signature.find("USER_INPUT") == std::string::npos || signature.find(" target='") == std::string::npos)
        return;
    const auto is_parameter = [&](std::string_view name) {
        return signature.find(fmt::format("PARAMETER target='{}'", name)) != std::string::npos;
    };
    std::map<std::string, std::string> sources;
    for (const auto& value : proto.value_info()) {
        sources[value.name()] = metadata(value, value_metadata, "pkg.onnxscript.optimizer.folded_from");
    }
    for (auto& [name, value, role] : initializers) {
        bool trained =
            is_parameter(name) || (name.ends_with("_bias") && is_parameter(name.substr(0, name.rfind('_'))));
        // A list as Python prints it. A number folded from a parameter took no more than its dtype or shape.
        const std::string& list = sources[name];
        for (std::size_t open = list.find('\''); open != std::string::npos && value.rank() > 0;) {
            const std::size_t close = std::min(list.find('\'', open + 1), list.size());
            trained = trained || is_parameter(list.substr(open + 1, close - open - 1));
            open = list.find('\'', close + 1);
        }
        role = trained ? Role::Parameter : Role::Buffer;
    }
}

void read_initializers(const fs::path& path, pb::ModelProto& model, Graph& graph) {
    for (pb::TensorProto& proto : *model.mutable_graph()->mutable_initializer()) {
        Initializer next{proto.name(), read_tensor(path, proto)};
        if (!next.value.defined()) {
            graph.unsupported.push_back(
                fmt::format("the type {} of initializer '{}'", dtype_name(proto.data_type()), next.name));
            continue;
        }
        // Only PyTorch's older exporter keeps plain numbers out of the initializers.
        if (next.value.rank() == 0 && !graph.by_pytorch) next.role = Role::Buffer;
        if (proto.doc_string() == parameter_doc) next.role = Role::Parameter;
        if (proto.doc_string() == buffer_doc) next.role = Role::Buffer;
        graph.initializers.push_back(std::move(next));
        clear_data(proto);
    }
    if (model.graph().sparse_initializer_size() > 0) graph.unsupported.emplace_back("sparse initializers");
    read_pytorch_roles(model.graph(), graph.initializers);
}

}  // namespace

Graph read_model(const fs::path& path, const Names& outputs, std::int64_t loop_limit) {
    auto model = parse_file<pb::ModelProto>(path, "model");
    require(model.graph().output_size() > 0 && model.opset_import_size() > 0, path.string(),
            "the file is truncated or corrupt, or not an ONNX model: it has no {}",
            model.graph().output_size() > 0 ? "opset" : "graph with outputs");
    if (!outputs.empty()) cut(path.string(), *model.mutable_graph(), outputs);
    Graph graph{.by_pytorch = model.producer_name() == "pytorch", .loop_limit = loop_limit};
    graph.opset = default_opset(model);
    graph.lacks_output_types = !outputs.empty() && !std::ranges::all_of(model.graph().output(), has_tensor_type);
    read_initializers(path, model, graph);
    for (const auto& input : model.graph().input()) graph.inputs.push_back(read_port(input, graph.unsupported));
    for (const auto& output : model.graph().output()) graph.outputs.push_back({.name = output.name()});
    for (auto& node : *model.mutable_graph()->mutable_node()) graph.nodes.push_back(read_node(path, node));
    inline_functions(path.string(), graph, read_functions(path, model));
    graph.shell = model.SerializeAsString();
    return graph;
}

Tensor read_tensor_file(const fs::path& path) {
    const auto proto = parse_file<pb::TensorProto>(path, "tensor");
    Tensor value = read_tensor(path, proto);
    require(value.defined(), path.string(), "the type {} is not supported", dtype_name(proto.data_type()));
    return value;
}

}  // namespace tilegrad::detail::onnx
