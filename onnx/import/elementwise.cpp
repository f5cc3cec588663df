#include <limits>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/io/stored.hpp"
#include "tilegrad/onnx/import/node_reader.hpp"
#include "tilegrad/ops/elementwise/activation.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/indexing/indexing.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail::onnx {
namespace {

using Unary = Tensor (*)(const Tensor&);
using Binary = Tensor (*)(const Tensor&, const Tensor&);

constexpr double infinity = std::numeric_limits<double>::infinity();

Step unary_step(Unary function) {
    return [function](Arguments& x) { return function(x[0]); };
}

/// Before opset 7, the second input could be lined up with any axis of the first.
Step binary_step(NodeReader& node, Binary function) {
    if (node.opset() >= 7 || !node.flag("broadcast") || !node.has("axis")) {
        return [function](Arguments& x) { return function(x[0], x[1]); };
    }
    return [function, axis = node.integer("axis", 0)](Arguments& x) {
        const int end = checked_axis("axis", axis, x[0].rank()) + x[1].rank();
        for (int i = end; i < x[0].rank(); ++i) x[1] = unsqueeze(x[1], -1);
        return function(x[0], x[1]);
    };
}

Step folding_step(Binary function, bool average) {
    return [function, average](Arguments& x) {
        for (std::size_t i = 1; i < x.size(); ++i) x[0] = function(x[0], x[i]);
        return average ? x[0] / x.size() : x[0];
    };
}

template <Unary Function>
Step unary(NodeReader& /*node*/) {
    return unary_step(Function);
}
template <Binary Function>
Step binary(NodeReader& node) {
    return binary_step(node, Function);
}
template <Binary Function, bool Average = false>
Step folding(NodeReader& /*node*/) {
    return folding_step(Function, Average);
}

Tensor identity(const Tensor& x) { return x; }
Tensor softsign(const Tensor& x) { return x / (abs(x) + 1); }
Tensor plain_softplus(const Tensor& x) { return softplus(x); }

/// Integers are divided toward zero.
Tensor divide(const Tensor& a, const Tensor& b) {
    return is_floating(a.dtype()) || is_floating(b.dtype()) ? a / b : floor_divide(a - fmod(a, b), b);
}

/// The result has the base's type, whatever the exponent's.
Tensor power(const Tensor& base, const Tensor& exponent) { return pow(base, exponent).to(base.dtype()); }

Step import_relu(NodeReader& /*node*/) {
    return [](Arguments& x) { return relu(std::move(x[0])); };
}

Step import_leaky_relu(NodeReader& node) {
    return [alpha = node.real("alpha", 0.01F)](Arguments& x) { return leaky_relu(x[0], alpha); };
}

Step import_prelu(NodeReader& node) {
    return [per_channel = node.opset() < 7](Arguments& x) {
        const bool channel_slopes =
            x[0].rank() >= 2 && x[1].rank() == x[0].rank() - 1 && x[1].size(0) == x[1].numel();
        if (per_channel || channel_slopes) return prelu(x[0], reshape(x[1], {-1}));
        return where(x[0] > 0, x[0], x[0] * x[1]);
    };
}

Step import_elu(NodeReader& node) {
    return [alpha = node.real("alpha", 1)](Arguments& x) { return elu(x[0], alpha); };
}

Step import_celu(NodeReader& node) {
    return [alpha = node.real("alpha", 1)](Arguments& x) {
        return where(x[0] > 0, x[0], expm1(clamp(x[0], std::nullopt, 0) / alpha) * alpha);
    };
}

Step import_selu(NodeReader& node) {
    const double alpha = node.real("alpha", node.opset() < 6 ? 1.6732F : 1.67326319F);
    const double gamma = node.real("gamma", node.opset() < 6 ? 1.0507F : 1.05070102F);
    return [=](Arguments& x) { return elu(x[0], alpha) * gamma; };
}

Step import_gelu(NodeReader& node) {
    using enum GeluApproximation;
    const auto approximation = node.choice<GeluApproximation>("approximate", {{"none", None}, {"tanh", Tanh}});
    return [=](Arguments& x) { return gelu(x[0], approximation); };
}

Step import_swish(NodeReader& node) {
    return [alpha = node.real("alpha", 1)](Arguments& x) {
        return alpha == 1 ? silu(x[0]) : x[0] * sigmoid(x[0] * alpha);
    };
}

/// The activation of the first input, times the second. 16-bit floats are rounded once.
template <Step (*Import)(NodeReader&)>
Step gated(NodeReader& node) {
    return [activation = Import(node)](Arguments& x) {
        x[0] = x[0].to(promote(x[0].dtype(), DType::Float32));
        return (activation(x).tensors[0] * x[1]).to(x[1].dtype());
    };
}

Step import_shrink(NodeReader& node) {
    return [bias = node.real("bias", 0), limit = node.real("lambd", 0.5)](Arguments& x) {
        return where(abs(x[0]) <= limit, 0, x[0] - sign(x[0]) * bias).to(x[0].dtype());
    };
}

Step import_thresholded_relu(NodeReader& node) {
    return [alpha = node.real("alpha", 1)](Arguments& x) { return where(x[0] <= alpha, 0, x[0]); };
}

Step import_hard_sigmoid(NodeReader& node) {
    return [alpha = node.real("alpha", 0.2F), beta = node.real("beta", 0.5)](Arguments& x) {
        return hardtanh(x[0] * alpha + beta, 0, 1);
    };
}

Step import_clip(NodeReader& node) {
    if (node.opset() < 11) {
        return [low = node.real("min", -infinity), high = node.real("max", infinity)](Arguments& x) {
            return clamp(x[0], low, high);
        };
    }
    return [](Arguments& x) {
        if (!x.is_constant(1) || !x.is_constant(2)) {
            if (x[1].defined()) x[0] = maximum(x[0], reshape(x[1], {}).to(x[0].dtype()));
            if (x[2].defined()) x[0] = minimum(x[0], reshape(x[2], {}).to(x[0].dtype()));
            return x[0];
        }
        const auto bound = [](const Tensor& value) {
            return value.defined() ? std::optional(number_from(value)) : std::nullopt;
        };
        return x[1].defined() || x[2].defined() ? clamp(x[0], bound(x[1]), bound(x[2])) : x[0];
    };
}

Step import_is_inf(NodeReader& node) {
    return [positive = node.flag("detect_positive", true),
            negative = node.flag("detect_negative", true)](Arguments& x) {
        if (positive && negative) return isinf(x[0]);
        // Nothing equals NaN.
        return x[0] == (positive ? infinity : negative ? -infinity : std::numeric_limits<double>::quiet_NaN());
    };
}

Step import_mod(NodeReader& node) { return node.flag("fmod") ? binary<fmod>(node) : binary<remainder>(node); }

/// A product or a floored quotient with a power of two. A negative amount shifts all bits out, as a large one does.
Step import_bit_shift(NodeReader& node) {
    node.need("direction");
    return [left = node.choice<bool>("direction", {{"LEFT", true}, {"RIGHT", false}})](Arguments& x) {
        require(!is_floating(x[0].dtype()), "BitShift", "the input is {}; expected integers", x[0].dtype());
        std::vector<std::int64_t> table(65);
        for (std::size_t i = 0; i < 64; ++i) table[i] = static_cast<std::int64_t>(std::uint64_t{1} << i);
        const Tensor wide = x[0].to(DType::Int64);
        const Tensor amount = x[1].to(DType::Int64);
        const Tensor factor = index_select(from_vector(table, {65}), 0, where(amount < 0, 64, minimum(amount, 64)));
        if (left) return (wide * factor).to(x[0].dtype());
        return where(factor > 0, floor_divide(wide, maximum(factor, 1)), minimum(sign(wide), 0)).to(x[0].dtype());
    };
}

Step import_bit_cast(NodeReader& node) {
    node.need("to");
    return [dtype = node.dtype("to")](Arguments& x) {
        require(size_of(*dtype) == size_of(x[0].dtype()), "BitCast", "{} and {} differ in width", x[0].dtype(),
                *dtype);
        // Not every byte is a valid bool.
        if (dtype == DType::Bool) return x[0].to(DType::Bool);
        const RowMajorBytes bytes(x[0].detach());
        return from_values(bytes.view().data(), static_cast<std::size_t>(x[0].numel()), *dtype, x[0].shape());
    };
}

Step import_where(NodeReader& /*node*/) {
    return [](Arguments& x) { return where(x[0], x[1], x[2]); };
}

Step import_cast(NodeReader& node) {
    node.need("to");
    node.ignore({"saturate", "round_mode"});  // They concern 8-bit floats.
    const std::optional<DType> dtype = node.dtype("to");
    return [dtype](Arguments& x) { return x[0].to(*dtype); };
}

Step import_cast_like(NodeReader& node) {
    node.ignore({"saturate", "round_mode"});
    return [](Arguments& x) { return x[0].to(x[1].dtype()); };
}

constexpr Signature one{};
constexpr Signature two{.required = 2};
constexpr Signature several{.optional = Signature::many};
constexpr Signature test_of_one{.trained = 0};
constexpr Signature test_of_two{.required = 2, .trained = 0};

constexpr Importer elementwise_table[] = {
    {"Abs", one, unary<abs>},
    {"Acos", one, unary<acos>},
    {"Acosh", one, unary<acosh>},
    {"Add", two, binary<(operator+)>},
    {"And", test_of_two, binary<logical_and>},
    {"Asin", one, unary<asin>},
    {"Asinh", one, unary<asinh>},
    {"Atan", one, unary<atan>},
    {"Atanh", one, unary<atanh>},
    {"BitCast", test_of_one, import_bit_cast},
    {"BitShift", test_of_two, import_bit_shift},
    {"BitwiseAnd", test_of_two, binary<(operator&)>},
    {"BitwiseNot", test_of_one, unary<(operator~)>},
    {"BitwiseOr", test_of_two, binary<(operator|)>},
    {"BitwiseXor", test_of_two, binary<(operator^)>},
    {"Cast", one, import_cast},
    {"CastLike", {.required = 2, .trained = 1}, import_cast_like},
    {"Ceil", one, unary<ceil>},
    {"Celu", one, import_celu},
    {"Clip", {.optional = 2, .trained = 1, .trainable = 0b110}, import_clip},
    {"Cos", one, unary<cos>},
    {"Cosh", one, unary<cosh>},
    {"Div", two, binary<divide>},
    {"Elu", one, import_elu},
    {"Equal", test_of_two, binary<(operator==)>},
    {"Erf", one, unary<erf>},
    {"Exp", one, unary<exp>},
    {"Expm1", one, unary<expm1>},
    {"Floor", one, unary<floor>},
    {"GeGLU", two, gated<import_gelu>},
    {"Gelu", one, import_gelu},
    {"Greater", test_of_two, binary<(operator>)>},
    {"GreaterOrEqual", test_of_two, binary<(operator>=)>},
    {"HardSigmoid", one, import_hard_sigmoid},
    {"HardSwish", one, unary<hardswish>},
    {"Identity", one, unary<identity>},
    {"IsInf", test_of_one, import_is_inf},
    {"IsNaN", test_of_one, unary<isnan>},
    {"LeakyRelu", one, import_leaky_relu},
    {"Less", test_of_two, binary<(operator<)>},
    {"LessOrEqual", test_of_two, binary<(operator<=)>},
    {"Log", one, unary<log>},
    {"Log1p", one, unary<log1p>},
    {"Max", several, folding<maximum>},
    {"Mean", several, folding<(operator+), true>},
    {"Min", several, folding<minimum>},
    {"Mish", one, unary<mish>},
    {"Mod", two, import_mod},
    {"Mul", two, binary<(operator*)>},
    {"Neg", one, unary<(operator-)>},
    {"Not", test_of_one, unary<logical_not>},
    {"Or", test_of_two, binary<logical_or>},
    {"PRelu", two, import_prelu},
    {"Pow", {.required = 2, .trained = 1, .trainable = 0b10}, binary<power>},
    {"Reciprocal", one, unary<reciprocal>},
    {"Relu", one, import_relu},
    {"Round", one, unary<round>},
    {"Selu", one, import_selu},
    {"Shrink", one, import_shrink},
    {"Sigmoid", one, unary<sigmoid>},
    {"Sign", one, unary<sign>},
    {"Sin", one, unary<sin>},
    {"Sinh", one, unary<sinh>},
    {"Softplus", one, unary<plain_softplus>},
    {"Softsign", one, unary<softsign>},
    {"Sqrt", one, unary<sqrt>},
    {"Sub", two, binary<(operator-)>},
    {"Sum", several, folding<(operator+)>},
    {"SwiGLU", two, gated<import_swish>},
    {"Swish", one, import_swish},
    {"Tan", one, unary<tan>},
    {"Tanh", one, unary<tanh>},
    {"ThresholdedRelu", one, import_thresholded_relu},
    {"Where", {.required = 3, .trained = 0b110}, import_where},
    {"Xor", test_of_two, binary<logical_xor>},
};

}  // namespace

std::span<const Importer> elementwise_importers() { return elementwise_table; }

}  // namespace tilegrad::detail::onnx
