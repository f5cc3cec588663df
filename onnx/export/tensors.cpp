// Views and reductions.
#include <limits>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/onnx/export/translation.hpp"

namespace tilegrad::detail::onnx {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

Outputs unchanged(Translation& t) { return t.x(); }

/// ONNX leaves a float that its integer type cannot hold undefined, where we saturate.
Outputs converted_to(Translation& t) {
    const DType from = t.input().dtype();
    const DType to = t.dtype();
    if (!is_floating(from) || (to != DType::UInt8 && to != DType::Int8)) return t.x();
    const int low = to == DType::UInt8 ? 0 : -128;
    return t.cast(
        t.add("Clip", {t.x_as(0, from), t.constant(full({}, low, from)), t.constant(full({}, low + 255, from))}),
        from, to);
}

Outputs reshaped(Translation& t) { return t.reshape(t.x(), t.output().shape()); }

Outputs permuted(Translation& t) {
    return t.input().rank() == 0 ? t.x() : t.add("Transpose", {t.x()}, {{"perm", t.integers("order")}});
}

Outputs sliced(Translation& t) {
    return t.slice(t.x(), t.integer("axis"), t.integer("begin"), t.integer("end"), t.integer("step"));
}

Outputs expanded(Translation& t) { return t.add("Expand", {t.x(), t.list(t.output().shape())}); }

Outputs joined(Translation& t) { return t.add("Concat", t.all_x(), on_axis(t)); }

Outputs pieces(Translation& t) {
    const Ints lengths = t.integers("lengths");
    return t.add_with_outputs("Split", {t.x(), t.list(lengths)}, on_axis(t), lengths.size());
}

Outputs flipped(Translation& t) {
    std::string x = t.x();
    for (const std::int64_t axis : t.integers("axes")) x = t.slice(x, axis, -1, -max_elements, -1);
    return x;
}

Outputs padded(Translation& t) {
    const std::string mode = t.text("mode");
    Ints pads = t.integers("before");
    const Ints after = t.integers("after");
    pads.insert(pads.end(), after.begin(), after.end());
    if (mode == "constant") return t.add("Pad", {t.x(), t.list(pads), t.number(t.real("value"))});
    if (mode == "circular") t.need_opset(19);
    return t.add("Pad", {t.x(), t.list(pads)},
                 {{"mode", mode == "circular"    ? "wrap"
                           : mode == "replicate" ? "edge"
                                                 : mode}});
}

Outputs diagonal_of(Translation& t) {
    const std::int64_t offset = t.integer("offset");
    const std::int64_t columns = t.input().size(-1);
    Shape flat(t.input().shape().begin(), t.input().shape().end() - 1);
    flat.back() *= columns;
    const std::string stepped =
        t.slice(t.reshape(t.x(), flat), -1, offset < 0 ? -offset * columns : offset, max_elements, columns + 1);
    // Which of the two sides ends the diagonal may change with a dynamic length.
    const auto up_to = [&](const std::string& x, std::int64_t count) {
        return t.slice(x, -1, 0, std::max<std::int64_t>(count, 0));
    };
    return up_to(up_to(stepped, t.input().size(-2) + std::min<std::int64_t>(offset, 0)),
                 columns - std::max<std::int64_t>(offset, 0));
}

template <OpName Op>
Outputs reduced(Translation& t) {
    return t.reduce(Op.text, t.x(), t.integers("axes"), t.flag("keep_axes"));
}

template <OpName Values, OpName Positions>
Outputs extreme_along(Translation& t) {
    const std::string x = t.x();
    return Names{t.reduce(Values.text, x, {t.integer("axis")}, t.flag("keep_axis")),
                 t.add(Positions.text, {x}, {{"axis", t.integer("axis")}, {"keepdims", t.integer("keep_axis")}})};
}

Outputs top_elements(Translation& t) {
    return t.add_with_outputs("TopK", {t.x(), t.list({t.integer("k")})},
                              {{"axis", t.integer("axis")}, {"largest", t.integer("largest")}}, 2);
}

Outputs deviations(Translation& t) {
    const std::string x = t.x();
    const std::string centered = t.add("Sub", {x, t.reduce("ReduceMean", x, t.integers("axes"), true)});
    return t.add("Mul", {centered, t.number(t.real("factor"))});
}

Outputs root_of_squares(Translation& t) {
    const std::string squares = t.reduce("ReduceSumSquare", t.x(), t.integers("axes"), true);
    const std::string scaled = t.add("Mul", {squares, t.number(t.real("weight"))});
    return t.add("Sqrt", {t.add("Add", {scaled, t.number(t.real("eps"))})});
}

Outputs power_norm(Translation& t) {
    const std::string powers = t.add("Pow", {t.add("Abs", {t.x()}), t.number(t.real("p"))});
    return t.add("Pow", {t.reduce("ReduceSum", powers, t.integers("axes"), true), t.number(1 / t.real("p"))});
}

Outputs variance(Translation& t) {
    const std::string x = t.x();
    const Ints axes = t.integers("axes");
    const std::string centered = t.add("Sub", {x, t.reduce("ReduceMean", x, axes, true)});
    const std::int64_t terms = t.input().numel() / std::max<std::int64_t>(t.output().numel(), 1);
    const auto count = static_cast<double>(terms);
    return t.add("Div", {t.reduce("ReduceSumSquare", centered, axes, t.flag("keep_axes")),
                         t.number(std::max(count - t.real("correction"), 0.0))});
}

Outputs running_sum(Translation& t) { return t.add("CumSum", {t.x(), t.index(t.integer("axis"))}); }

template <OpName Op>
Outputs softmax_like(Translation& t) {
    const std::string x = t.x();
    std::string y = t.add(Op.text, {x}, on_axis(t));
    if (!t.flag("zero_if_masked")) return y;
    const std::string all_masked =
        t.add("Equal", {t.reduce("ReduceMax", x, {t.integer("axis")}, true), t.number(-infinity)});
    return t.add("Where", {all_masked, t.number(0), y});
}

using enum Works;

constexpr Translator tensor_table[] = {
    {"amax", OnNumbers, reduced<"ReduceMax">},
    {"amin", OnNumbers, reduced<"ReduceMin">},
    {"broadcast_to", InOutputType, expanded},
    {"cast", InOutputType, converted_to},
    {"center", OnNumbers, deviations},
    {"clone", InOutputType, unchanged},
    {"concat", InOutputType, joined},
    {"cumsum", OnNumbers, running_sum},
    {"diagonal", InOutputType, diagonal_of},
    {"flip", InOutputType, flipped},
    {"log_softmax", OnNumbers, softmax_like<"LogSoftmax">},
    {"logsumexp", OnNumbers, reduced<"ReduceLogSumExp">},
    {"max", OnNumbers, extreme_along<"ReduceMax", "ArgMax">},
    {"mean", OnNumbers, reduced<"ReduceMean">},
    {"min", OnNumbers, extreme_along<"ReduceMin", "ArgMin">},
    {"norm", OnNumbers, power_norm},
    {"pad", InOutputType, padded},
    {"permute", InOutputType, permuted},
    {"prod", OnNumbers,
     [](Translation& t) -> Outputs { return t.reduce("ReduceProd", t.x(), {t.integer("axis")}, true); }},
    {"reshape", InOutputType, reshaped},
    {"root_sum_square", OnNumbers, root_of_squares},
    {"slice", InOutputType, sliced},
    {"softmax", OnNumbers, softmax_like<"Softmax">},
    {"split", InOutputType, pieces},
    {"sum", OnNumbers, reduced<"ReduceSum">},
    {"to_layout", InOutputType, unchanged},
    {"topk", OnNumbers, top_elements},
    {"var", OnNumbers, variance},
};

}  // namespace

std::span<const Translator> tensor_translators() { return tensor_table; }

}  // namespace tilegrad::detail::onnx
