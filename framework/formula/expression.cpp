#include "tilegrad/framework/formula/expression.hpp"

namespace tilegrad::detail::symbolic {
namespace {

constinit thread_local Expression* traced = nullptr;

}  // namespace

Symbol::Symbol(std::string_view operation, std::initializer_list<Symbol> arguments, double value)
    : node_(static_cast<int>(traced->nodes.size())) {
    Expression::Node& added = traced->nodes.emplace_back(Expression::Node{operation, {}, value});
    for (const Symbol argument : arguments) added.arguments.push_back(argument.node());
}

Expression trace(Symbol (*formula)(const Symbol* arguments), int inputs, int constants) {
    Expression expression;
    traced = &expression;
    std::vector<Symbol> arguments;
    arguments.reserve(inputs + constants);
    for (int i = 0; i < inputs; ++i) arguments.push_back(Symbol("input", {}, i));
    for (int i = 0; i < constants; ++i) arguments.push_back(Symbol("constant", {}, i));
    expression.result = formula(arguments.data()).node();
    traced = nullptr;
    return expression;
}

}  // namespace tilegrad::detail::symbolic
