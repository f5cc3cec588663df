// An ONNX model as plain structs, which keeps protobuf out of all sources but read.cpp and write.cpp.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail::onnx {

using Names = std::vector<std::string>;

struct Graph;
using Subgraph = std::shared_ptr<const Graph>;

/// Inside a local function, stands for the attribute `name` of the node that calls it.
struct AttributeReference {
    std::string name;

    bool operator==(const AttributeReference&) const = default;
};

/// The first alternative stands for the kinds that no supported op takes, such as sparse tensors.
using AttributeValue = std::variant<std::monostate, std::int64_t, double, std::string, Ints, Reals, Names, Tensor,
                                    Subgraph, AttributeReference>;
using NodeAttributes = std::map<std::string, AttributeValue>;

struct Node {
    std::string op;  ///< With its domain and a dot in front, unless that is the default one.
    Names inputs;    ///< An empty name stands for an optional one that is left out.
    Names outputs;
    NodeAttributes attributes;
    std::string name;
    Names captured;          ///< The values that its subgraphs read from outside, sorted.
    std::int64_t opset = 0;  ///< Of the local function that it comes from, or 0 for that of its graph.
};

/// An input or output of the graph.
struct Port {
    static constexpr std::int64_t any_length = -1;

    std::string name;
    DType dtype = DType::Float32;
    std::optional<Shape> shape;
    std::map<std::size_t, std::string> axis_names;  ///< For writing. Axes with one name have one length.
};

/// What a file says that an initializer is.
enum class Role { Unknown, Parameter, Buffer };

struct Initializer {
    std::string name;
    Tensor value;
    Role role = Role::Unknown;
};

struct Graph {
    std::int64_t opset = 0;   ///< Of the default domain.
    bool by_pytorch = false;  ///< One of PyTorch's exporters wrote the file.
    std::vector<Port> inputs;
    std::vector<Port> outputs;
    std::vector<Initializer> initializers;
    std::vector<Node> nodes;
    Names unsupported;                ///< What the file has that these structs cannot hold.
    std::string shell;                ///< The file without the initializers' data, for `rewrite_model`.
    int depth = 0;                    ///< How many graphs it lies in.
    Names captured;                   ///< The values that it reads from those.
    std::int64_t loop_limit = 0;      ///< The most iterations of a Loop.
    bool lacks_output_types = false;  ///< It was cut at values whose dtype or rank the file does not state.
};

/// The dtype with ONNX's number for it, if tensors have it.
std::optional<DType> dtype_from_code(std::int64_t code);
/// ONNX's number for `dtype`.
std::int64_t dtype_code(DType dtype);
/// ONNX's name for a type's number, as in "UINT16".
std::string dtype_name(std::int64_t code);

/// With `outputs`, the model is cut down to what those values need.
Graph read_model(const std::filesystem::path& path, const Names& outputs = {}, std::int64_t loop_limit = 0);
/// `shell`, where each output that has no type gets the dtype and the rank of its tensor among `results`.
std::string with_output_types(const std::string& shell, const std::map<std::string, Tensor>& results);
/// A file that holds one TensorProto, as ONNX's tests have them.
Tensor read_tensor_file(const std::filesystem::path& path);

/// Writes a new model.
void write_model(const std::filesystem::path& path, const Graph& graph);
/// Writes a model that was read, with `values` for its initializers.
void rewrite_model(const std::filesystem::path& path, const std::string& shell, const Tensors& values);

}  // namespace tilegrad::detail::onnx
