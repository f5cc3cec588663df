#include "fuzz/onnx_subgraphs.hpp"

#include <array>

#include "fuzz/harness.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/onnx/graph.hpp"

namespace tilegrad::fuzzing {
using namespace detail::onnx;
namespace {

// The numbers of fields and of attribute types, from onnx.proto.
enum ModelField { MainGraph = 7, ModelFunction = 25 };
enum FunctionField {
    FunctionInput = 4,
    FunctionOutput = 5,
    FunctionNode = 7,
    FunctionOpset = 9,
    FunctionDomain = 10,
    FunctionDefault = 11
};
enum OpsetField { OpsetVersion = 2 };
enum GraphField { GraphNode = 1, GraphInput = 11, GraphOutput = 12 };
enum NodeField { NodeInput = 1, NodeOutput = 2, NodeOp = 4, NodeAttribute = 5, NodeDomain = 7 };
enum AttributeField {
    OwnName = 1,
    OneInteger = 3,
    OneGraph = 6,
    SeveralIntegers = 8,
    OwnType = 20,
    Reference = 21
};
enum AttributeType { IntegerType = 2, GraphType = 5, IntegersType = 7 };

std::string varint(std::uint64_t value) {
    std::string bytes;
    for (; value >= 128; value >>= 7U) bytes += static_cast<char>(value | 128U);
    return bytes + static_cast<char>(value);
}

std::string integer_field(int number, std::int64_t value) { return varint(8 * number) + varint(value); }

std::string attribute(const std::string& name, AttributeType type, const std::string& value,
                      int number = NodeAttribute) {
    return field(number, field(OwnName, name) + integer_field(OwnType, type) + value);
}

/// A model with only initializers. Protobuf merges what is appended to it.
const std::string& initializers() {
    static const std::string bytes = [] {
        constexpr std::int64_t huge = std::int64_t{1} << 36U;
        write_model(scratch_path("saved"), {.opset = 17,
                                            .initializers = {{"yes", ones({}, DType::Bool)},
                                                             {"no", zeros({}, DType::Bool)},
                                                             {"three", full({}, 3, DType::Int64)},
                                                             {"huge", full({}, huge, DType::Int64)},
                                                             {"empty", zeros({huge, 0})},
                                                             {"row", ones({2}), Role::Parameter},
                                                             {"square", ones({2, 2}), Role::Parameter}}});
        return contents(scratch_path("saved"));
    }();
    return bytes;
}

class SubgraphWriter {
public:
    explicit SubgraphWriter(Choices choices) : choices_(std::move(choices)) {}

    std::string model() {
        std::string bytes;
        for (const std::size_t count = choices_.below(4); functions_ < count; ++functions_)
            bytes += field(ModelFunction, function());
        Names visible{"row", "square"};
        std::string graph = field(GraphNode, functions_ > 0 ? call(visible) : control_flow(visible));
        graph += field(GraphOutput, field(OwnName, visible.back()));
        return bytes + field(MainGraph, graph);
    }

private:
    /// A function sees no initializer, so each call passes these on, before its one operand.
    static constexpr std::array passed_on{"yes", "no", "three", "square"};

    /// Mostly `usual`, but at times any name: one that is empty, out of scope, or not yet defined.
    std::string name_like(const std::string& usual) {
        if (!choices_.one_in(32)) return usual;
        const std::string numbered = "v" + std::to_string(choices_.below(std::min<std::size_t>(names_ + 2, 256)));
        return choices_.one_in(2) ? numbered : choices_.among(std::array{"", "no", "huge", "empty", "row"});
    }

    std::size_t count_like(std::size_t usual) { return choices_.one_in(64) ? choices_.below(5) : usual; }

    std::string operand(const Names& visible) {
        return name_like(choices_.one_in(2) ? choices_.among(visible) : visible.back());
    }

    std::string new_name() { return name_like("v" + std::to_string(names_++)); }

    std::string node(const std::string& op, const Names& inputs, std::size_t outputs, const std::string& attributes,
                     Names& visible) {
        std::string bytes = field(NodeOp, op) + attributes;
        for (const std::string& input : inputs) bytes += field(NodeInput, input);
        for (std::size_t i = 0; i < outputs; ++i) bytes += field(NodeOutput, visible.emplace_back(new_name()));
        return bytes;
    }

    std::string any_node(Names& visible) {
        if (choices_.one_in(3) && names_ < 100) return control_flow(visible);
        return functions_ > 0 && choices_.one_in(3) ? call(visible) : arithmetic(visible);
    }

    std::string function() {
        std::string bytes =
            field(OwnName, "f" + std::to_string(count_like(functions_))) + field(FunctionDomain, "local");
        bytes += field(FunctionOpset, integer_field(OpsetVersion, choices_.one_in(16) ? choices_.integer() : 17));
        if (!choices_.one_in(8)) bytes += attribute("axis", IntegerType, "", FunctionDefault);
        for (const char* name : passed_on) bytes += field(FunctionInput, name_like(name));
        Names visible{new_name()};
        bytes += field(FunctionInput, visible.back());
        is_in_function_ = true;
        for (std::size_t left = choices_.below(4); left > 0; --left)
            bytes += field(FunctionNode, any_node(visible));
        is_in_function_ = false;
        for (std::size_t left = count_like(2); left > 0; --left) bytes += field(FunctionOutput, operand(visible));
        return bytes;
    }

    /// Mostly of an earlier function. A later one may be recursive, or missing.
    std::string call(Names& visible) {
        const std::string name = "f" + std::to_string(count_like(choices_.below(functions_)));
        Names inputs(passed_on.begin(), passed_on.end());
        inputs.push_back(operand(visible));
        inputs.resize(count_like(inputs.size()));
        const std::string attributes = field(NodeDomain, "local") + (choices_.one_in(2) ? axis() : "");
        return node(name, inputs, count_like(1 + choices_.below(2)), attributes, visible);
    }

    /// Inside a function, it mostly refers to the attribute of the call.
    std::string axis() {
        if (is_in_function_ != choices_.one_in(16)) return attribute("axis", IntegerType, field(Reference, "axis"));
        return attribute("axis", IntegerType,
                         integer_field(OneInteger, choices_.one_in(8) ? choices_.integer() : 0));
    }

    /// With `is_loop`, it also takes the iteration's number and a condition, and gives a condition.
    std::string subgraph(const std::string& name, Names visible, std::size_t inputs, std::size_t outputs,
                         bool is_loop = false) {
        std::string bytes;
        if (is_loop) {
            const std::string condition = new_name();
            bytes += field(GraphInput, field(OwnName, new_name())) + field(GraphInput, field(OwnName, condition));
            bytes += field(GraphOutput, field(OwnName, name_like(condition)));
        }
        for (std::size_t left = count_like(inputs); left > 0; --left)
            bytes += field(GraphInput, field(OwnName, visible.emplace_back(new_name())));
        for (std::size_t left = choices_.below(3); left > 0; --left) bytes += field(GraphNode, any_node(visible));
        for (std::size_t left = count_like(outputs); left > 0; --left)
            bytes += field(GraphOutput, field(OwnName, operand(visible)));
        return attribute(name, GraphType, field(OneGraph, bytes));
    }

    std::string arithmetic(Names& visible) {
        const std::string op = choices_.among(std::array{"Add", "Mul", "Concat", "Less", "Neg", "Identity"});
        Names inputs{operand(visible)};
        if (op != "Neg" && op != "Identity") inputs.push_back(operand(visible));
        return node(op, inputs, 1, op == "Concat" ? axis() : "", visible);
    }

    std::string scan_attributes(std::size_t scanned, std::size_t collected) {
        const std::int64_t claimed = choices_.one_in(32) ? choices_.integer() : static_cast<std::int64_t>(scanned);
        std::string bytes = attribute("num_scan_inputs", IntegerType, integer_field(OneInteger, claimed));
        for (const std::string name :
             {"scan_input_axes", "scan_input_directions", "scan_output_axes", "scan_output_directions"}) {
            if (!choices_.one_in(4)) continue;
            std::string values;
            for (std::size_t left = count_like(name.starts_with("scan_input") ? scanned : collected); left > 0;
                 --left)
                values += integer_field(SeveralIntegers, choices_.integer());
            bytes += attribute(name, IntegersType, values);
        }
        return bytes;
    }

    std::string control_flow(Names& visible) {
        const std::size_t carried = choices_.below(3);
        const std::size_t outputs = std::max<std::size_t>(carried + choices_.below(3), 1);
        const std::string op = choices_.among(std::array{"Loop", "Scan", "If"});
        Names inputs;
        std::string attributes;
        if (op == "If") {
            inputs = {name_like(choices_.one_in(2) ? "no" : "yes")};
            for (const char* name : {"then_branch", "else_branch"})
                attributes += subgraph(name, visible, 0, outputs);
        } else if (op == "Loop") {
            inputs = {name_like("three"), name_like(choices_.one_in(2) ? "" : "yes")};
            while (inputs.size() < 2 + carried) inputs.push_back(operand(visible));
            attributes = subgraph("body", visible, carried, outputs, true);
        } else {
            const std::size_t scanned = 1 + choices_.below(2);
            while (inputs.size() < carried + scanned)
                inputs.push_back(inputs.size() < carried ? operand(visible) : name_like("square"));
            attributes = scan_attributes(scanned, outputs - carried);
            attributes += subgraph("body", visible, inputs.size(), outputs);
        }
        inputs.resize(count_like(inputs.size()));
        return node(op, inputs, count_like(outputs), attributes, visible);
    }

    Choices choices_;
    std::size_t names_ = 0;
    std::size_t functions_ = 0;  ///< How many are written.
    bool is_in_function_ = false;
};

}  // namespace

std::string field(int number, const std::string& bytes) {
    return varint(8 * number + 2) + varint(bytes.size()) + bytes;
}

std::string model_with_subgraphs(Choices choices) {
    return initializers() + SubgraphWriter(std::move(choices)).model();
}

}  // namespace tilegrad::fuzzing
