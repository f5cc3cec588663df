// ONNX models: read, imported, run and differentiated. An input that starts as a model does is a file. Any other
// chooses the nodes of a graph, since few changes to a protobuf's bytes get as far as an op's attributes. One
// that starts with 'g' chooses a file with subgraphs and local functions.

#include <algorithm>
#include <array>

#include "fuzz/choices.hpp"
#include "fuzz/harness.hpp"
#include "fuzz/onnx_subgraphs.hpp"
#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/format.hpp"
#include "tilegrad/onnx.hpp"
#include "tilegrad/onnx/import/interpreter.hpp"

namespace tilegrad::fuzzing {
using namespace detail::onnx;
namespace {

/// The tag of `ir_version`, a model's first field.
constexpr char start_of_file = '\x08';
constexpr char start_of_subgraphs = 'g';
constexpr std::int64_t most_iterations = 50;

const std::map<std::string, Names> text_attributes{
    {"approximate", {"none", "tanh"}},
    {"auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}},
    {"coordinate_transformation_mode",
     {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
      "tf_half_pixel_for_nn", "tf_crop_and_resize"}},
    {"keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}},
    {"mode", {"nearest", "linear", "cubic", "constant", "reflect", "edge", "wrap", "DCR", "CRD"}},
    {"nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}},
    {"reduction", {"none", "add"}}};

// clang-format off
const std::pair<AttributeValue, Names> other_attributes[] = {
    {std::int64_t{0},
     {"allowzero", "antialias", "axis", "batch_dims", "blocksize", "broadcast", "ceil_mode", "count_include_pad",
      "detect_negative", "end", "exclude_outside", "exclusive", "fmod", "group", "is_causal", "k", "keepdims",
      "kv_num_heads", "largest", "noop_with_empty_axes", "num_groups", "num_outputs", "p", "q_num_heads", "reverse",
      "select_last_index", "start", "storage_order", "to", "training_mode", "transA", "transB", "upper", "value_int"}},
    {0.0,
     {"alpha", "beta", "cubic_coeff_a", "epsilon", "extrapolation_value", "gamma", "height_scale", "max", "min",
      "momentum", "p", "ratio", "scale", "value", "value_float", "width_scale"}},
    {Ints(),
     {"axes", "dilations", "ends", "kernel_shape", "output_padding", "output_shape", "paddings", "pads", "perm",
      "shape", "split", "starts", "strides", "value_ints"}},
    {Reals(), {"scales", "value_floats"}},
    {Tensor(), {"value"}}};
// clang-format on

using AttributeList = std::vector<std::pair<std::string, AttributeValue>>;

/// The attributes that an importer takes, with a value of the right type. They are found by offering it each.
const AttributeList& attributes_of(const Importer& importer, const Graph& graph) {
    static std::map<std::pair<std::string_view, std::int64_t>, AttributeList> known;
    const auto [entry, is_new] = known.try_emplace({importer.op, graph.opset});
    const auto offer = [&, &taken = entry->second](const std::string& name, const AttributeValue& value) {
        Node node{.attributes = {{"broadcast", std::int64_t{1}}}};
        node.attributes[name] = value;
        NodeReader reader(node, graph);
        importer.import(reader);
        if (std::ranges::count(reader.refusals(), " with attribute " + name) == 0) taken.emplace_back(name, value);
    };
    if (!is_new) return entry->second;
    for (const auto& [name, spellings] : text_attributes) offer(name, spellings[0]);
    for (const auto& [value, names] : other_attributes) {
        for (const std::string& name : names) offer(name, value);
    }
    return entry->second;
}

AttributeValue choose_attribute(Choices& choices, const std::string& name, const AttributeValue& like) {
    if (std::holds_alternative<std::int64_t>(like)) return choices.integer();
    if (std::holds_alternative<double>(like)) return double{static_cast<float>(choices.real())};
    if (std::holds_alternative<Ints>(like)) return choices.integers();
    if (std::holds_alternative<Reals>(like)) return choices.reals();
    if (std::holds_alternative<Tensor>(like)) return choices.tensor();
    return choices.among(text_attributes.at(name));
}

/// The name of an earlier value, or of a new initializer.
std::string choose_operand(Choices& choices, Graph& graph, bool is_first) {
    if (!graph.nodes.empty() && choices.one_in(2)) return choices.among(graph.nodes.back().outputs);
    if (!graph.initializers.empty() && choices.one_in(8)) return choices.among(graph.initializers).name;
    const auto setting = [&] {
        const Ints values = choices.integers();
        return from_vector(std::vector(values.begin(), values.end()), {std::ssize(values)});
    };
    const std::size_t kind = is_first ? 0 : choices.below(4);
    const Tensor value = kind == 2 ? setting() : kind == 3 ? choices.tensor({}, choices.dtype()) : choices.tensor();
    return graph.initializers.emplace_back(Initializer{fmt::format("w{}", graph.initializers.size()), value}).name;
}

void add_node(Choices& choices, Graph& graph) {
    const Importer& importer = *choices.among(importers()).second;
    const Signature& signature = importer.signature;
    choices.choose_odds();
    Node node{.op = std::string(importer.op)};
    for (int i = 0; i < signature.required + std::min(signature.optional, 4); ++i) {
        if (i < signature.required || choices.one_in(2)) {
            node.inputs.push_back(choose_operand(choices, graph, i == 0));
        } else if (signature.optional != Signature::many) {
            node.inputs.emplace_back();
        }
    }
    for (std::size_t i = 1 + choices.below(std::min(signature.outputs, 4)); i > 0; --i) {
        node.outputs.push_back(fmt::format("y{}.{}", graph.nodes.size(), i));
    }
    for (const auto& [name, like] : attributes_of(importer, graph)) {
        if (choices.one_in(2)) node.attributes[name] = choose_attribute(choices, name, like);
    }
    graph.nodes.push_back(std::move(node));
}

Graph chosen_graph(Choices choices) {
    Graph graph{.opset = choices.among(std::array{19, 13, 11, 10, 6, 1})};
    do {
        add_node(choices, graph);
    } while (graph.nodes.size() < 4 && choices.one_in(8));
    for (const std::string& name : graph.nodes.back().outputs) graph.outputs.push_back({name, {}, Shape()});
    return graph;
}

void run_and_differentiate(Graph graph) {
    Interpreter interpreter("model", std::move(graph));
    for (Interpreter::Instruction& instruction : interpreter.instructions) {
        instruction.step = [step = std::move(instruction.step)](Arguments& operands) {
            for (const Tensor& x : operands) {
                if (x.defined() && !is_small(x)) throw Error("this would rightly take long");
            }
            return step(operands);
        };
    }
    Tensors initializers;
    for (auto& [name, value, role] : interpreter.graph.initializers) {
        initializers.push_back(value.detach().set_requires_grad(role == Role::Parameter));
    }
    NamedTensors inputs;
    for (const Port& port : interpreter.graph.inputs) {
        Shape shape = port.shape.value_or(Shape{2, 2});
        std::ranges::replace(shape, Port::any_length, 2);
        if (!interpreter.has_default(port)) inputs[port.name] = ones(shape, port.dtype);
    }
    Tape tape({.keep = true});
    for (const auto& [name, y] : interpreter.run(initializers, inputs, true)) {
        if (!y.defined()) report_finding("an output is undefined");
        if (is_small(y) && tape.recorded(y)) tape.backward(y, ones_like(y));
    }
}

/// Appended to a model, these bytes add initializers of the kinds that our own writer never makes.
std::string foreign_initializers() {
    const auto entry = [](const char* key, const char* value) {
        return field(13, field(1, key) + field(2, value));
    };
    const std::string two_floats = "\x08\x02\x10\x01";
    const std::string external = two_floats + field(8, "e") + "\x70\x01" + entry("location", "data") +
                                 entry("offset", "4") + entry("length", "8");
    return field(7, field(5, external) + field(5, two_floats + field(8, "f") + field(4, "12345678")));
}

}  // namespace

void try_input(std::string_view bytes) {
    const bool has_subgraphs = bytes.starts_with(start_of_subgraphs);
    if (!has_subgraphs && !bytes.starts_with(start_of_file)) {
        computes([&] { run_and_differentiate(chosen_graph(Choices(bytes))); });
        return;
    }
    static const auto external_data = scratch_file(noise(0, 16), "data");
    const auto file =
        scratch_file(has_subgraphs ? model_with_subgraphs(Choices(bytes.substr(1))) : std::string(bytes));
    if (reads(file, [&] { onnx::load(file).save("/dev/null"); })) {
        computes([&] { run_and_differentiate(read_model(file, {}, most_iterations)); });
    }
}

std::vector<std::string> seeds() {
    std::vector<std::string> all = test_files("onnx/files", {".onnx"});
    for (std::size_t op = 0; op < importers().size(); ++op) {
        all.push_back(std::string{'\0', static_cast<char>(op)} + noise(op, 80));
        if (op % 4 != 0) continue;
        computes([&] {
            Graph graph = chosen_graph(Choices(all.back().substr(0, 2)));
            graph.inputs.push_back({"x", DType::Float32, Shape{Port::any_length, 2}});
            write_model(scratch_path("saved"), graph);
            all.push_back(contents(scratch_path("saved")) + (op % 8 == 0 ? foreign_initializers() : ""));
        });
    }
    for (std::uint64_t i = 0; i < 96; ++i) {
        all.push_back(start_of_subgraphs + noise(i, 200));
        if (i % 8 == 0) all.push_back(model_with_subgraphs(Choices(noise(i, 200))));
    }
    return all;
}

}  // namespace tilegrad::fuzzing
