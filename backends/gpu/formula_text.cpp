#include "tilegrad/backends/gpu/formula_text.hpp"

#include <cmath>
#include <map>

#include "tilegrad/framework/format.hpp"
#include "tilegrad/framework/formula/formula.hpp"

namespace tilegrad::detail::gpu {
namespace {

std::string number_text(double value) {
    if (std::isnan(value)) return "(V)(INFINITY - INFINITY)";
    if (std::isinf(value)) return value > 0 ? "(V)INFINITY" : "(V)-INFINITY";
    return fmt::format("(V){:a}", value);
}

std::string value_text(const Expression::Node& node) {
    using Names = std::map<std::string_view, std::string_view>;
    static const Names infixes = {{"/", "/"}, {"==", "=="}, {"!=", "!="}, {"<", "<"},  {"<=", "<="},
                                  {">", ">"}, {">=", ">="}, {"&", "&&"},  {"|", "||"}, {"^", "!="}};
    static const Names functions = {{"+", "add"}, {"-", "subtract"}, {"*", "multiply"}};
    const std::string_view operation = node.operation;
    if (operation == "input") return fmt::format("INPUT({})", node.value);
    if (operation == "constant") return fmt::format("c{}", node.value);
    if (operation == "number") return number_text(node.value);
    if (operation == "~") return fmt::format("!v{}", node.arguments[0]);
    if (const auto infix = infixes.find(operation); infix != infixes.end())
        return fmt::format("v{} {} v{}", node.arguments[0], infix->second, node.arguments[1]);
    const auto function = functions.find(operation);
    std::string text = fmt::format("op_{}(V", function != functions.end() ? function->second : operation);
    for (const int argument : node.arguments) text += fmt::format(", v{}", argument);
    return text + ")";
}

bool is_condition(std::string_view operation) {
    return operation.starts_with("is_") || operation.find_first_of("=<>&|^~") != std::string_view::npos;
}

struct FormulaText {
    explicit FormulaText(const Formula& formula) {
        const Expression expression = formula.trace();
        for (int i = 0; const Expression::Node& node : expression.nodes) {
            statements += fmt::format("const {} v{} = {}; ", is_condition(node.operation) ? "bool" : "V", i++,
                                      value_text(node));
        }
        statements += fmt::format("result = v{};", expression.result);
        for (int i = 0; i < formula.inputs; ++i) inputs += fmt::format("action({}) ", i);
    }

    std::string statements;
    std::string inputs;
};

}  // namespace

void add_formula(Launch& launch, const primitive::Map& map) {
    constexpr std::string_view names[] = {"c0", "c1", "c2", "c3"};
    // Never destroyed: the destructor of a static may run an op.
    static auto& texts = *new std::map<const Formula*, FormulaText>;
    const std::scoped_lock lock(gpu_mutex());
    const FormulaText& text = texts.try_emplace(map.formula, *map.formula).first->second;
    launch.define("FORMULA(V, result)", text.statements).define("FOR_INPUTS(action)", text.inputs);
    for (int i = 0; i < map.formula->constants; ++i) launch.number(names[i], map.constants[i]);
}

}  // namespace tilegrad::detail::gpu
