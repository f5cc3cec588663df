// A second back end, which knows formulas only by their traces, must agree with the CPU's vector kernels.
#include <cmath>
#include <map>
#include <set>

#include "support/testing.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/formula/formula.hpp"
#include "tilegrad/framework/primitives/backend.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;
using detail::Expression;

namespace {

/// What each operation means, from the C library. Conditions are 0 or 1.
using Meaning = double (*)(double a, double b, double c);
#define MEANS(expression)                                                                           \
    []([[maybe_unused]] double a, [[maybe_unused]] double b, [[maybe_unused]] double c) -> double { \
        return expression;                                                                          \
    }
#define AS_IN_C(function) {#function, MEANS(std::function(a))}

const std::map<std::string_view, Meaning> meanings = {{"+", MEANS(a + b)},
                                                      {"-", MEANS(a - b)},
                                                      {"*", MEANS(a * b)},
                                                      {"/", MEANS(a / b)},
                                                      {"==", MEANS(a == b)},
                                                      {"!=", MEANS(a != b)},
                                                      {"<", MEANS(a < b)},
                                                      {"<=", MEANS(a <= b)},
                                                      {">", MEANS(a > b)},
                                                      {">=", MEANS(a >= b)},
                                                      {"&", MEANS(a != 0 && b != 0)},
                                                      {"|", MEANS(a != 0 || b != 0)},
                                                      {"^", MEANS(a != b)},
                                                      {"~", MEANS(a == 0)},
                                                      {"where", MEANS(a != 0 ? b : c)},
                                                      {"negate", MEANS(-a)},
                                                      {"is_nan", MEANS(std::isnan(a))},
                                                      {"is_normal", MEANS(std::isnormal(a))},
                                                      {"round", MEANS(std::nearbyint(a))},
                                                      {"sign", MEANS((a > 0) - (a < 0))},
                                                      {"sigmoid", MEANS(1 / (1 + std::exp(-a)))},
                                                      {"log_sigmoid", MEANS(-std::log1p(std::exp(-a)))},
                                                      {"bitwise_and", MEANS(std::lround(a) & std::lround(b))},
                                                      {"floor_divide", MEANS(std::floor(a / b))},
                                                      {"fmod", MEANS(std::fmod(a, b))},
                                                      {"remainder", MEANS(a - std::floor(a / b) * b)},
                                                      {"pow", MEANS(std::pow(a, b))},
                                                      {"with_sign_of", MEANS(std::copysign(b, a))},
                                                      AS_IN_C(abs),
                                                      AS_IN_C(acos),
                                                      AS_IN_C(asin),
                                                      AS_IN_C(atan),
                                                      AS_IN_C(cos),
                                                      AS_IN_C(erf),
                                                      AS_IN_C(erfc),
                                                      AS_IN_C(exp),
                                                      AS_IN_C(expm1),
                                                      AS_IN_C(floor),
                                                      AS_IN_C(log),
                                                      AS_IN_C(log10),
                                                      AS_IN_C(log1p),
                                                      AS_IN_C(log2),
                                                      AS_IN_C(sin),
                                                      AS_IN_C(sqrt),
                                                      AS_IN_C(tan),
                                                      AS_IN_C(tanh)};

double evaluate(const Expression& expression, const std::vector<double>& inputs,
                const detail::Constants& constants) {
    std::vector<double> values;
    for (const auto& [operation, arguments, value] : expression.nodes) {
        if (operation == "number") {
            values.push_back(value);
        } else if (operation == "input" || operation == "constant") {
            values.push_back((operation == "input" ? inputs.data() : constants.data())[static_cast<int>(value)]);
        } else {
            double given[3] = {};
            for (std::size_t i = 0; i < arguments.size(); ++i) given[i] = values.at(arguments[i]);
            values.push_back(meanings.at(operation)(given[0], given[1], given[2]));
        }
    }
    return values.at(expression.result);
}

/// Runs float64 and bitwise Map calls element by element, and leaves all else to the CPU.
class Interpreter final : public detail::Backend {
public:
    bool supports(const detail::Call& call) const override {
        const auto* map = std::get_if<detail::primitive::Map>(&call.primitive);
        return map != nullptr && (map->compute == DType::Float64 || call.name.starts_with("bitwise"));
    }

    void run(const detail::Call& call) const override {
        const auto& map = std::get<detail::primitive::Map>(call.primitive);
        const Expression expression = map.formula->trace();
        formulas.insert(map.formula);
        for (const Expression::Node& node : expression.nodes) operations.insert(node.operation);

        const Tensor& y = call.output();
        std::vector<std::vector<double>> inputs(y.numel());
        for (const Tensor* x : call.inputs) {
            const auto values = detail::broadcast_view(call.name, *x, y.shape()).to_vector<double>();
            for (std::size_t i = 0; i < values.size(); ++i) inputs[i].push_back(values[i]);
        }
        std::vector<double> results(inputs.size());
        for (std::size_t i = 0; i < results.size(); ++i)
            results[i] = evaluate(expression, inputs[i], map.constants);
        detail::copy(call.name, from_vector(results, y.shape()), y);
    }

    mutable std::set<const detail::Formula*> formulas;
    mutable std::set<std::string_view> operations;
};

/// The output, then the gradients.
Tensors results_on(const Device& device, const Sample& sample) {
    const DeviceScope scope(device);
    const SeedScope seed(2);
    Tensors inputs;
    Tensors leaves;
    for (const Tensor& x : sample.inputs) {
        inputs.push_back(x.defined() ? x.detach() : x);
        if (x.defined() && is_floating(x.dtype())) leaves.push_back(inputs.back().set_requires_grad());
    }
    Tape tape;
    const Tensor y = sample.function(inputs).clone();
    Tensors results = tape.recorded(y) ? tape.gradient(y, leaves, randn(y.shape(), y.dtype())) : Tensors();
    results.insert(results.begin(), y);
    return results;
}

struct Scaled {
    [[maybe_unused]] static constexpr int inputs = 1;
    static auto at(auto x, auto factor) { return where(x > 0, x * factor, x); }
};

}  // namespace

TEST_CASE("a trace lists a formula's inputs, constants and steps") {
    const Expression expression =
        detail::symbolic::trace([](const detail::symbolic::Symbol* x) { return Scaled::at(x[0], x[1]); }, 1, 1);
    const Expression::Node& last = expression.nodes.at(expression.result);
    CHECK(last.operation == "where");
    CHECK(expression.nodes.at(last.arguments[0]).operation == ">");
    CHECK(expression.nodes.at(last.arguments[1]).operation == "*");
    CHECK(expression.nodes.at(last.arguments[2]).operation == "input");
    CHECK(evaluate(expression, {2}, {3}) == 6);
    CHECK(evaluate(expression, {-2}, {3}) == -2);
}

TEST_CASE("every op has the same values and gradients when its formulas are interpreted from their traces") {
    const Interpreter interpreter;
    manual_seed(1);
    for (const RegisteredOp& op : registered_ops()) {
        INFO(op.name);
        for (const Sample& sample : op.samples()) {
            const Tensors expected = results_on(Device(), sample);
            const Tensors actual = results_on(Device({}, interpreter), sample);
            REQUIRE(actual.size() == expected.size());
            for (std::size_t i = 0; i < actual.size(); ++i) CHECK(close(actual[i], expected[i], 1e-12));
        }
    }
    CHECK(interpreter.formulas.size() >= 100);
    for (const auto& [operation, meaning] : meanings) {
        INFO(operation);
        // The samples compare integers, which the interpreter leaves to the CPU.
        CHECK((interpreter.operations.contains(operation) || operation == "^"));
    }
}
