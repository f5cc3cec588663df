// How one of our ops is exported: a function adds the ONNX nodes for a traced call, and names its outputs.
#pragma once

#include <algorithm>
#include <span>

#include "tilegrad/onnx/export/trace.hpp"

namespace tilegrad::detail::onnx {

/// The oldest opset with LayerNormalization. A graph gets a newer one only if an op needs it.
inline constexpr std::int64_t base_opset = 17;

/// The attribute with that name, which the op must have.
decltype(Attribute::value) attribute_of(const Attributes& attributes, std::string_view name);

/// Adds nodes to a graph, and names their outputs.
class GraphWriter {
public:
    explicit GraphWriter(Graph& graph, std::string_view prefix = "/") : graph_(graph), prefix_(prefix) {}

    std::int64_t opset() const { return graph_.opset; }
    /// Raises the graph's opset. The translation then starts again, as earlier nodes may have changed their form.
    void need_opset(std::int64_t opset) { graph_.opset = std::max(graph_.opset, opset); }

    Names add_with_outputs(std::string op, Names inputs, NodeAttributes attributes, std::size_t outputs);
    std::string add(std::string op, Names inputs, NodeAttributes attributes = {});
    std::string constant(const Tensor& value);
    std::string list(const Ints& values);
    /// An int64 constant without axes.
    std::string index(std::int64_t value);
    std::string cast(const std::string& x, DType from, DType to);
    /// One of the Reduce ops. No axes means all.
    std::string reduce(const std::string& op, const std::string& x, const Ints& axes, bool keep_axes);
    std::string reshape(const std::string& x, const Shape& shape);
    std::string slice(const std::string& x, std::int64_t axis, std::int64_t begin, std::int64_t end,
                      std::int64_t step = 1);

private:
    Graph& graph_;
    std::string_view prefix_;  ///< Of the names that it makes.
};

/// One traced call, and the graph that it goes into.
class Translation : public GraphWriter {
public:
    Translation(Graph& graph, const CallGraph::Call& call, const std::map<int, std::string>& names, DType dtype)
        : GraphWriter(graph), call_(call), names_(names), dtype_(dtype) {}

    /// The dtype that the nodes work in.
    DType dtype() const { return dtype_; }
    std::size_t input_count() const { return call_.inputs.size(); }
    const Tensor& input(std::size_t i = 0) const { return call_.inputs.at(i).tensor; }
    const Tensor& output() const { return call_.outputs.at(0).tensor; }
    /// Whether the length of that axis of the first input or the first output changes with a dynamic axis.
    bool is_dynamic(std::int64_t axis) const { return call_.dynamic_axes.contains(axis); }

    /// The name of an input, converted to `dtype()`; empty if the input is left out.
    std::string x(std::size_t i = 0) { return x_as(i, dtype_); }
    std::string x_as(std::size_t i, DType dtype);
    Names all_x();
    /// A constant of `dtype()` without axes.
    std::string number(double value);

    bool has(std::string_view name) const;
    std::int64_t integer(std::string_view name) const { return get<std::int64_t>(name); }
    bool flag(std::string_view name) const { return integer(name) != 0; }
    double real(std::string_view name) const { return get<double>(name); }
    std::string text(std::string_view name) const { return get<std::string>(name); }
    Ints integers(std::string_view name) const { return get<Ints>(name); }
    Reals reals(std::string_view name) const { return get<Reals>(name); }

    /// Fails with the reason that the call has no exact form.
    [[noreturn]] void refuse(std::string_view reason) const;

private:
    template <class T>
    T get(std::string_view name) const {
        return std::get<T>(attribute_of(call_.attributes, name));
    }

    const CallGraph::Call& call_;
    const std::map<int, std::string>& names_;
    DType dtype_;
};

/// The names of a call's first outputs. Those that follow cannot be exported.
struct Outputs {
    Outputs(std::string one) : names{std::move(one)} {}
    Outputs(Names several) : names(std::move(several)) {}

    Names names;
};

/// ONNX's ops neither promote nor take every integer type, so inputs are converted first.
enum class Works {
    InOutputType,  ///< As ops that only move elements do.
    OnNumbers,     ///< In the floating output's dtype or else in int64; the first output is converted back.
    OnOperands,    ///< In the inputs' promoted floating dtype or else in int64, as comparisons do.
};

/// An ONNX op's name as a template argument.
template <std::size_t Size>
struct OpName {
    constexpr OpName(const char (&name)[Size]) { std::copy_n(name, Size, text); }
    char text[Size]{};
};

/// The translation of an op that ONNX has under the name `Op`, with the same inputs and no attributes.
template <OpName Op>
Outputs same_as(Translation& call) {
    return call.add(Op.text, call.all_x());
}

/// The attribute "axis" of the call, under the same name.
inline NodeAttributes on_axis(const Translation& t) { return {{"axis", t.integer("axis")}}; }

struct Translator {
    std::string_view op;
    Works works;
    Outputs (*translate)(Translation& call);
};

std::span<const Translator> elementwise_translators();
std::span<const Translator> tensor_translators();
std::span<const Translator> indexing_translators();
std::span<const Translator> layer_translators();
std::span<const Translator> sequence_translators();
std::span<const Translator> vision_translators();
std::span<const Translator> spatial_translators();
std::span<const Translator> resize_translators();
const Translator* find_translator(std::string_view op);

/// Adaptive pooling along the ascending `axes`, by cutting out each window and giving it to the Reduce op
/// `reduction`.
std::string reduce_windows(Translation& t, const std::string& reduction, const Ints& axes);

/// log(exp(a) + exp(b)), without overflow.
std::string log_add_exp(GraphWriter& graph, const std::string& a, const std::string& b, DType dtype);

/// Whether the length of the first axis that the call gives depends on values.
bool counts_values(const CallGraph::Call& call);

/// A graph for the shapes that were traced. It points into its trace.
struct TracedGraph {
    /// The nodes from the end of the previous part up to `end`.
    struct Part {
        const CallGraph::Call* call;  ///< Null for the nodes that give the graph's outputs.
        Names inputs;                 ///< Those that are not constants.
        Names outputs;
        std::size_t end;
    };

    Graph graph;
    std::vector<Part> parts;
    std::map<std::string, Shape> shapes;  ///< Of the inputs, and of the values that calls give.
};

/// Fails in the name of `file` with every op that has no exact form.
TracedGraph translate(std::string_view file, const CallGraph& trace, const Names& input_names,
                      const Names& output_names);

}  // namespace tilegrad::detail::onnx
