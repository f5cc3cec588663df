#include <cmath>
#include <numbers>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/onnx/export/translation.hpp"

namespace tilegrad::detail::onnx {
namespace {

template <OpName Op>
Outputs with_number(Translation& t) {
    return t.add(Op.text, {t.x(), t.number(t.real("value"))});
}

template <OpName Op>
Outputs number_with(Translation& t) {
    return t.add(Op.text, {t.number(t.real("value")), t.x()});
}

template <int Base>
Outputs logarithm(Translation& t) {
    return t.add("Div", {t.add("Log", {t.x()}), t.number(std::log(Base))});
}

/// Kahan's form, which keeps the digits near 0 that log(1 + x) loses.
std::string log_of_one_plus(GraphWriter& t, const std::string& x, DType dtype) {
    const std::string one = t.constant(ones({}, dtype));
    const std::string u = t.add("Add", {x, one});
    const std::string rounded = t.add("Sub", {u, one});
    const std::string plain = t.add("Log", {u});
    const std::string corrected = t.add("Mul", {plain, t.add("Div", {x, rounded})});
    const std::string inexact = t.add("Where", {t.add("Equal", {u, one}), x, corrected});
    return t.add("Where", {t.add("Equal", {rounded, x}), plain, inexact});
}

/// exp(x) - 1 = tanh(x / 2) * (exp(x) + 1), which cancels nothing.
Outputs exp_minus_one(Translation& t) {
    const std::string x = t.x();
    return t.add(
        "Mul", {t.add("Tanh", {t.add("Mul", {x, t.number(0.5)})}), t.add("Add", {t.add("Exp", {x}), t.number(1)})});
}

Outputs truncated(Translation& t) {
    const std::string x = t.x();
    return t.add("Mul", {t.add("Sign", {x}), t.add("Floor", {t.add("Abs", {x})})});
}

/// ONNX's Mod takes the divisor's sign only for integers.
std::string remainder_of(Translation& t, const std::string& a, const std::string& b) {
    if (!is_floating(t.dtype())) return t.add("Mod", {a, b});
    const std::string rest = t.add("Mod", {a, b}, {{"fmod", std::int64_t{1}}});
    const std::string signs = t.add("Mul", {t.add("Sign", {rest}), t.add("Sign", {b})});
    return t.add("Where", {t.add("Less", {signs, t.number(0)}), t.add("Add", {rest, b}), rest});
}

Outputs floor_quotient(Translation& t) {
    const Names x = t.all_x();
    const std::string whole = t.add("Div", {t.add("Sub", {x[0], remainder_of(t, x[0], x[1])}), x[1]});
    return is_floating(t.dtype()) ? t.add("Round", {whole}) : whole;
}

Outputs clip(Translation& t) {
    const auto bound = [&](double value) { return std::isinf(value) ? std::string() : t.number(value); };
    return t.add("Clip", {t.x(), bound(t.real("low")), bound(t.real("high"))});
}

Outputs scaled_elu(Translation& t) {
    if (t.real("scale") == 1) return t.add("Elu", {t.x()}, {{"alpha", t.real("alpha")}});
    return t.add("Selu", {t.x()}, {{"alpha", t.real("alpha")}, {"gamma", t.real("scale")}});
}

Outputs softplus_with_threshold(Translation& t) {
    const std::string x = t.x();
    const std::string beta = t.number(t.real("beta"));
    const std::string scaled = t.add("Mul", {x, beta});
    return t.add("Where", {t.add("Greater", {scaled, t.number(t.real("threshold"))}), x,
                           t.add("Div", {t.add("Softplus", {scaled}), beta})});
}

/// x * (1 + step) / 2, in the order that runtimes know as GELU.
std::string gated(Translation& t, const std::string& x, const std::string& step) {
    return t.add("Mul", {t.add("Mul", {x, t.add("Add", {step, t.number(1)})}), t.number(0.5)});
}

Outputs exact_gelu(Translation& t) {
    const std::string x = t.x();
    return gated(t, x, t.add("Erf", {t.add("Div", {x, t.number(std::numbers::sqrt2)})}));
}

Outputs tanh_gelu(Translation& t) {
    const std::string x = t.x();
    const std::string cubic = t.add("Add", {x, t.add("Mul", {t.add("Pow", {x, t.number(3)}), t.number(0.044715)})});
    return gated(t, x, t.add("Tanh", {t.add("Mul", {cubic, t.number(std::sqrt(2 / std::numbers::pi))})}));
}

Outputs angle(Translation& t) {
    const std::string y = t.x(0);
    const std::string x = t.x(1);
    // The reciprocal shows the sign of a zero.
    const auto is_negative = [&](const std::string& value) {
        return t.add("Less", {t.add("Add", {value, t.add("Reciprocal", {value})}), t.number(0)});
    };
    // 0 / 0 and inf / inf would be NaN.
    const std::string slope =
        t.add("Where", {t.add("Equal", {t.add("Abs", {y}), t.add("Abs", {x})}),
                        t.add("Mul", {t.add("Sign", {y}), t.add("Sign", {x})}), t.add("Div", {y, x})});
    const std::string inner = t.add("Atan", {slope});
    const std::string half_turn =
        t.add("Where", {is_negative(y), t.number(-std::numbers::pi), t.number(std::numbers::pi)});
    return t.add("Where", {is_negative(x), t.add("Add", {inner, half_turn}), inner});
}

template <OpName Op>
Outputs on_bits(Translation& t) {
    t.need_opset(18);
    return same_as<Op>(t);
}

Outputs choose(Translation& t) { return t.add("Where", {t.x_as(0, DType::Bool), t.x(1), t.x(2)}); }

Outputs refuse_dropout(Translation& t) { t.refuse("it is in training mode; call eval() on the module first"); }

using enum Works;

constexpr Translator elementwise_table[] = {
    {"abs", OnNumbers, same_as<"Abs">},
    {"acos", OnNumbers, same_as<"Acos">},
    {"acosh", OnNumbers, same_as<"Acosh">},
    {"add", OnNumbers, same_as<"Add">},
    {"add_number", OnNumbers, with_number<"Add">},
    {"asin", OnNumbers, same_as<"Asin">},
    {"asinh", OnNumbers, same_as<"Asinh">},
    {"atan", OnNumbers, same_as<"Atan">},
    {"atan2", OnNumbers, angle},
    {"atanh", OnNumbers, same_as<"Atanh">},
    {"bitwise_and", InOutputType, on_bits<"BitwiseAnd">},
    {"bitwise_or", InOutputType, on_bits<"BitwiseOr">},
    {"bitwise_xor", InOutputType, on_bits<"BitwiseXor">},
    {"ceil", OnNumbers, same_as<"Ceil">},
    {"clamp", OnNumbers, clip},
    {"cos", OnNumbers, same_as<"Cos">},
    {"cosh", OnNumbers, same_as<"Cosh">},
    {"divide", OnNumbers, same_as<"Div">},
    {"divide_by_number", OnNumbers, with_number<"Div">},
    {"divide_number", OnNumbers, number_with<"Div">},
    {"dropout", OnNumbers, refuse_dropout},
    {"elu", OnNumbers, scaled_elu},
    {"equal", OnOperands, same_as<"Equal">},
    {"erf", OnNumbers, same_as<"Erf">},
    {"exp", OnNumbers, same_as<"Exp">},
    {"expm1", OnNumbers, exp_minus_one},
    {"floor", OnNumbers, same_as<"Floor">},
    {"floor_divide", OnNumbers, floor_quotient},
    {"fmod", OnNumbers,
     [](Translation& t) -> Outputs { return t.add("Mod", t.all_x(), {{"fmod", std::int64_t{1}}}); }},
    {"gelu", OnNumbers, exact_gelu},
    {"gelu_tanh", OnNumbers, tanh_gelu},
    {"hardsigmoid", OnNumbers,
     [](Translation& t) -> Outputs { return t.add("HardSigmoid", {t.x()}, {{"alpha", 1.0 / 6}}); }},
    {"hardswish", OnNumbers, same_as<"HardSwish">},
    {"leaky_relu", OnNumbers,
     [](Translation& t) -> Outputs { return t.add("LeakyRelu", {t.x()}, {{"alpha", t.real("negative_slope")}}); }},
    {"less", OnOperands, same_as<"Less">},
    {"less_equal", OnOperands, same_as<"LessOrEqual">},
    {"log", OnNumbers, same_as<"Log">},
    {"log10", OnNumbers, logarithm<10>},
    {"log1p", OnNumbers, [](Translation& t) -> Outputs { return log_of_one_plus(t, t.x(), t.dtype()); }},
    {"log2", OnNumbers, logarithm<2>},
    {"log_sigmoid", OnNumbers,
     [](Translation& t) -> Outputs { return t.add("Neg", {t.add("Softplus", {t.add("Neg", {t.x()})})}); }},
    {"logaddexp", OnNumbers,
     [](Translation& t) -> Outputs {
         const Names x = t.all_x();
         return log_add_exp(t, x[0], x[1], t.dtype());
     }},
    {"logical_and", InOutputType, same_as<"And">},
    {"logical_or", InOutputType, same_as<"Or">},
    {"logical_xor", InOutputType, same_as<"Xor">},
    {"maximum", OnNumbers, same_as<"Max">},
    {"minimum", OnNumbers, same_as<"Min">},
    {"mish", OnNumbers,
     [](Translation& t) -> Outputs { return t.add("Mul", {t.x(), t.add("Tanh", {t.add("Softplus", {t.x()})})}); }},
    {"multiply", OnNumbers, same_as<"Mul">},
    {"multiply_by_number", OnNumbers, with_number<"Mul">},
    {"not_equal", OnOperands, [](Translation& t) -> Outputs { return t.add("Not", {t.add("Equal", t.all_x())}); }},
    {"pow", OnNumbers, same_as<"Pow">},
    {"reciprocal", OnNumbers, same_as<"Reciprocal">},
    {"relu", OnNumbers,
     [](Translation& t) -> Outputs {
         return is_floating(t.dtype()) ? t.add("Relu", {t.x()}) : t.add("Max", {t.x(), t.number(0)});
     }},
    {"relu6", OnNumbers,
     [](Translation& t) -> Outputs { return t.add("Clip", {t.x(), t.number(0), t.number(6)}); }},
    {"remainder", OnNumbers,
     [](Translation& t) -> Outputs {
         const Names x = t.all_x();
         return remainder_of(t, x[0], x[1]);
     }},
    {"round", OnNumbers, same_as<"Round">},
    {"rsqrt", OnNumbers, [](Translation& t) -> Outputs { return t.add("Reciprocal", {t.add("Sqrt", {t.x()})}); }},
    {"sigmoid", OnNumbers, same_as<"Sigmoid">},
    {"sign", OnNumbers, same_as<"Sign">},
    {"silu", OnNumbers, [](Translation& t) -> Outputs { return t.add("Mul", {t.x(), t.add("Sigmoid", {t.x()})}); }},
    {"sin", OnNumbers, same_as<"Sin">},
    {"sinh", OnNumbers, same_as<"Sinh">},
    {"softplus", OnNumbers, softplus_with_threshold},
    {"sqrt", OnNumbers, same_as<"Sqrt">},
    {"square", OnNumbers, [](Translation& t) -> Outputs { return t.add("Mul", {t.x(), t.x()}); }},
    {"subtract", OnNumbers, same_as<"Sub">},
    {"subtract_from_number", OnNumbers, number_with<"Sub">},
    {"tan", OnNumbers, same_as<"Tan">},
    {"tanh", OnNumbers, same_as<"Tanh">},
    {"trunc", OnNumbers, truncated},
    {"where", OnNumbers, choose},
};

}  // namespace

std::string log_add_exp(GraphWriter& graph, const std::string& a, const std::string& b, DType dtype) {
    const std::string larger = graph.add("Max", {a, b});
    // The difference of equal infinities would be NaN.
    const std::string gap = graph.add("Where", {graph.add("Equal", {a, b}), graph.constant(zeros({}, dtype)),
                                                graph.add("Sub", {graph.add("Min", {a, b}), larger})});
    return graph.add("Add", {larger, log_of_one_plus(graph, graph.add("Exp", {gap}), dtype)});
}

std::span<const Translator> elementwise_translators() { return elementwise_table; }

}  // namespace tilegrad::detail::onnx
