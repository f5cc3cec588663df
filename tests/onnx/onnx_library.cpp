#include "onnx/onnx_library.hpp"

#include <google/protobuf/text_format.h>
#include <onnx/checker.h>
#include <onnx/defs/parser.h>
#include <onnx/shape_inference/implementation.h>

#include <fstream>

namespace tilegrad::testing {

namespace pb = ::ONNX_NAMESPACE;

std::filesystem::path write_text_model(const std::filesystem::path& path, int opset, const std::string& graph,
                                       const std::string& more) {
    const std::string text = "<ir_version: 13, opset_import: [\"\" : " + std::to_string(opset) + "]> main " + graph;
    pb::ModelProto model;
    const auto status = pb::OnnxParser::Parse(model, text.c_str());
    if (!status.IsOK()) throw std::invalid_argument(status.ErrorMessage());
    if (!google::protobuf::TextFormat::MergeFromString(more, &model)) throw std::invalid_argument(more);
    std::ofstream(path, std::ios::binary) << model.SerializeAsString();
    return path;
}

std::string ports_of(const std::filesystem::path& path) {
    pb::ModelProto model;
    std::ifstream file(path, std::ios::binary);
    if (!model.ParseFromIstream(&file)) return "it does not parse";
    std::string text;
    for (const auto* ports : {&model.graph().input(), &model.graph().output()}) {
        for (const pb::ValueInfoProto& port : *ports) {
            text += port.name() + "[";
            for (const auto& axis : port.type().tensor_type().shape().dim()) {
                const std::string name = axis.has_dim_param() ? axis.dim_param() : "?";
                text += (text.back() == '[' ? "" : ",") +
                        (axis.has_dim_value() ? std::to_string(axis.dim_value()) : name);
            }
            text += "] ";
        }
    }
    return text;
}

std::string checker_complaint(const std::filesystem::path& path) try {
    pb::ModelProto model;
    std::ifstream file(path, std::ios::binary);
    if (!model.ParseFromIstream(&file)) return "it does not parse";
    if (model.opset_import(0).version() >
        pb::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second)
        return {};
    pb::checker::check_model(model);
    pb::shape_inference::InferShapes(model, pb::OpSchemaRegistry::Instance(),
                                     pb::ShapeInferenceOptions(/*check_type=*/true, /*error_mode=*/1));
    return {};
} catch (const std::exception& error) {
    return error.what();
}

}  // namespace tilegrad::testing
