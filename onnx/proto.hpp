// ONNX's message classes. They compile slowly, so only the sources that read, cut and write files include them.
#pragma once

#include <onnx/onnx_pb.h>

#include <cstdint>

#include "tilegrad/onnx/graph.hpp"

namespace tilegrad::detail::onnx {

namespace pb = ::ONNX_NAMESPACE;

/// Protobuf's limit on a message.
inline constexpr std::uint64_t max_model_bytes = (std::uint64_t{1} << 31) - 1;

/// Our exports give each initializer's role as its doc string.
inline constexpr const char* parameter_doc = "tilegrad parameter";
inline constexpr const char* buffer_doc = "tilegrad buffer";

/// Replaces the type, shape and data of `proto`.
void set_tensor(pb::TensorProto& proto, const Tensor& value);
/// Drops the data of `proto`, wherever it is kept.
void clear_data(pb::TensorProto& proto);

/// Whether `value` has the dtype and the rank that ONNX requires of a model's output.
inline bool has_tensor_type(const pb::ValueInfoProto& value) {
    return value.type().tensor_type().elem_type() != 0 && value.type().tensor_type().has_shape();
}

/// Makes the values `outputs` the outputs of `graph`, and removes what they do not need.
void cut(std::string_view file, pb::GraphProto& graph, const Names& outputs);

}  // namespace tilegrad::detail::onnx
