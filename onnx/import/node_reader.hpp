// How an ONNX op is imported: a function reads a node's attributes once, and returns the step that runs it.
#pragma once

#include <functional>
#include <initializer_list>
#include <set>
#include <span>
#include <string_view>
#include <utility>

#include "tilegrad/onnx/graph.hpp"

namespace tilegrad::detail::onnx {

/// What a step returns: one tensor or several.
struct Results {
    Results(Tensor one) : tensors{std::move(one)} {}
    Results(Tensors several) : tensors(std::move(several)) {}

    Tensors tensors;
};

/// What a step is given. Optional inputs that the node leaves out are undefined tensors.
struct Arguments : Tensors {
    bool training = false;  ///< The model's mode.
    unsigned varying = 0;   ///< One bit per input that follows from the graph's inputs or weights.

    /// Whether an input may be read as a plain number: no gradient is lost, and a program may keep the value.
    bool is_constant(std::size_t i) const;
};

using Step = std::function<Results(Arguments& x)>;

/// The values that a gradient can reach from a graph's outputs: see `Signature`.
struct ReachedValues {
    std::set<std::string> trained;
    std::set<std::string> trainable;  ///< These include the trained ones.
};

/// A node's attributes. Those that an importer does not ask for, or that have another type, count as unsupported.
class NodeReader {
public:
    NodeReader(const Node& node, const Graph& graph) : node_(node), graph_(graph) {}

    std::int64_t opset() const { return node_.opset > 0 ? node_.opset : graph_.opset; }
    bool by_pytorch() const { return graph_.by_pytorch; }
    bool has(const std::string& name) const { return node_.attributes.contains(name); }
    bool has_input(std::size_t i) const { return i < node_.inputs.size() && !node_.inputs[i].empty(); }
    bool has_output(std::size_t i) const { return i < node_.outputs.size() && !node_.outputs[i].empty(); }
    bool is_initializer(std::size_t input) const;
    /// Whether a node or the graph's caller takes the output.
    bool is_used(std::size_t output) const;
    std::int64_t input_count() const { return std::ssize(node_.inputs); }
    std::int64_t output_count() const { return std::ssize(node_.outputs); }
    /// The values that its subgraphs read from outside. A step gets them after the inputs.
    const Names& captured() const { return node_.captured; }
    std::int64_t loop_limit() const { return graph_.loop_limit; }

    std::int64_t integer(const std::string& name, std::int64_t fallback) { return get(name, fallback); }
    bool flag(const std::string& name, bool fallback = false) { return integer(name, fallback ? 1 : 0) != 0; }
    double real(const std::string& name, double fallback) { return get(name, fallback); }
    Ints integers(const std::string& name) { return get(name, Ints()); }
    Reals reals(const std::string& name) { return get(name, Reals()); }
    Tensor tensor(const std::string& name) { return get(name, Tensor()); }
    std::string text(const std::string& name) { return get(name, std::string()); }
    Names texts(const std::string& name) { return get(name, Names()); }
    Subgraph subgraph(const std::string& name) { return get(name, Subgraph()); }
    /// The dtype whose number the attribute has, if it is there.
    std::optional<DType> dtype(const std::string& name);

    /// The value that a text attribute names. The first is the default, which some writers spell "".
    template <class T>
    T choice(const std::string& name, std::initializer_list<std::pair<std::string_view, T>> values) {
        const std::string given = text(name);
        if (given.empty()) return values.begin()->second;
        for (const auto& [spelling, value] : values) {
            if (spelling == given) return value;
        }
        refuse(name + " '" + given + "'");
        return values.begin()->second;
    }

    /// Refuses the node unless it has the attribute.
    void need(const std::string& name);
    /// Accepts attributes that change nothing here.
    void ignore(std::initializer_list<std::string> names) { asked_.insert(names); }
    /// Notes something of the node that is not supported.
    void refuse(const std::string& what) { refusals_.push_back(node_.op + " with " + what); }
    /// Notes what a subgraph's own nodes were refused for.
    void refuse_inside(std::string what) { refusals_.push_back(std::move(what)); }
    /// All that is not supported, once the importer has run.
    Names refusals() const;

    ReachedValues reached_inside;  ///< Those of the `captured` values that its subgraphs pass a gradient to.

private:
    template <class T>
    T get(const std::string& name, T fallback) {
        const auto found = node_.attributes.find(name);
        if (found == node_.attributes.end() || !std::holds_alternative<T>(found->second)) return fallback;
        asked_.insert(name);
        return std::get<T>(found->second);
    }

    const Node& node_;
    const Graph& graph_;
    std::set<std::string> asked_;
    Names refusals_;
};

/// The inputs and outputs that an op may have.
struct Signature {
    static constexpr int many = 1 << 30;
    static constexpr unsigned all = ~0U;

    int required = 1;
    int optional = 0;
    /// One bit per input through which weights are trained; the last is for all later ones.
    unsigned trained = all;
    int outputs = 1;
    /// Further inputs that have a gradient. They mostly take constants, so only what the file calls a weight is
    /// trained through them.
    unsigned trainable = 0;
    int omissible = 0;  ///< How many of the first of `many` inputs may be left out.
};

struct Importer {
    std::string_view op;
    Signature signature;
    Step (*import)(NodeReader& node);
};

std::span<const Importer> elementwise_importers();
std::span<const Importer> reduction_importers();
std::span<const Importer> shape_importers();
std::span<const Importer> indexing_importers();
std::span<const Importer> layer_importers();
std::span<const Importer> spatial_importers();
std::span<const Importer> resize_importers();
std::span<const Importer> attention_importers();
std::span<const Importer> recurrent_importers();
std::span<const Importer> loss_importers();
std::span<const Importer> vision_importers();
std::span<const Importer> quantized_importers();
std::span<const Importer> fourier_importers();
std::span<const Importer> random_importers();
std::span<const Importer> control_flow_importers();
std::span<const Importer> streaming_importers();

/// The enumerator whose ONNX spelling the attribute has. The first is the default.
template <auto... Values>
auto spelled(NodeReader& node, const std::string& name) {
    return node.choice<std::common_type_t<decltype(Values)...>>(name, {{to_string(Values), Values}...});
}

/// A list that newer opsets moved from an attribute to an input: `input` if it is there, else `attribute`.
Ints list_from(const Tensor& input, const Ints& attribute = {});
/// Fails if a list with `per_axis` values for each axis is for more axes than a model's tensors may have.
void require_list_of_axes(std::int64_t count, std::int64_t per_axis);
/// As `list_from`, after `require_list_of_axes`.
Ints axis_list_from(const Tensor& input, const Ints& attribute = {}, std::int64_t per_axis = 1);
/// Warns if `input`, which is about to be read as plain numbers, should have a gradient.
void warn_if_tracked(std::string_view op, std::string_view what, const Tensor& input);
/// The one element of `input`, exactly.
Number number_from(const Tensor& input);

}  // namespace tilegrad::detail::onnx
