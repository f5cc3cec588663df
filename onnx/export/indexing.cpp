// Gathers, scatters and searches.
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/onnx/export/translation.hpp"

namespace tilegrad::detail::onnx {
namespace {

template <OpName Op>
Outputs gathered(Translation& t) {
    return t.add(Op.text, {t.x(), t.x_as(1, DType::Int64)}, on_axis(t));
}

std::string scatter_elements(Translation& t, const std::string& index, const std::string& source,
                             const std::string& reduction) {
    if (reduction == "max" || reduction == "min") t.need_opset(18);
    return t.add("ScatterElements", {t.x(), index, source},
                 {{"axis", t.integer("axis")}, {"reduction", reduction}});
}

template <OpName Reduction>
Outputs scattered(Translation& t) {
    std::string source = t.x(2);
    for (int axis = 0; axis < t.input(2).rank(); ++axis) {
        if (t.input(2).size(axis) != t.input(1).size(axis))
            source = t.slice(source, axis, 0, t.input(1).size(axis));
    }
    return scatter_elements(t, t.x_as(1, DType::Int64), source, Reduction.text);
}

/// The index is a vector that names whole slices.
template <OpName Reduction>
Outputs put_by_index(Translation& t) {
    Shape along(t.input().shape().size() - t.integer("axis"), 1);
    along[0] = t.input(1).numel();
    const std::string index =
        t.add("Expand", {t.reshape(t.x_as(1, DType::Int64), along), t.list(t.input(2).shape())});
    return scatter_elements(t, index, t.x(2), Reduction.text);
}

Outputs embedded(Translation& t) { return t.add("Gather", {t.x(1), t.x_as(0, DType::Int64)}); }

Outputs marked(Translation& t) {
    const std::string column = t.add("Unsqueeze", {t.x_as(0, DType::Int64), t.list({-1})});
    return t.cast(t.add("Equal", {column, t.constant(arange(t.integer("classes")))}), DType::Bool, t.dtype());
}

Outputs true_places(Translation& t) {
    const std::string mask = t.x_as(0, DType::Bool);
    if (!t.flag("flat")) return t.add("Transpose", {t.add("NonZero", {mask})}, {{"perm", Ints{1, 0}}});
    return t.add("Squeeze", {t.add("NonZero", {t.reshape(mask, {-1})}), t.list({0})});
}

/// ONNX has no search, so this counts the elements that come before each value.
Outputs sorted_positions(Translation& t) {
    const std::string sorted = t.add("Unsqueeze", {t.x(0), t.list({-2})});
    const std::string values = t.add("Unsqueeze", {t.x(1), t.list({-1})});
    const std::string before = t.add(t.flag("right") ? "LessOrEqual" : "Less", {sorted, values});
    return t.reshape(t.reduce("ReduceSum", t.cast(before, DType::Bool, DType::Int64), {-1}, false),
                     t.output().shape());
}

using enum Works;

constexpr Translator indexing_table[] = {
    {"embedding", InOutputType, embedded},
    {"gather", InOutputType, gathered<"GatherElements">},
    {"index_add", OnNumbers, put_by_index<"add">},
    {"index_copy", InOutputType, put_by_index<"none">},
    {"index_select", InOutputType, gathered<"Gather">},
    {"nonzero", InOutputType, true_places},
    {"one_hot", InOutputType, marked},
    {"scatter", InOutputType, scattered<"none">},
    {"scatter_add", OnNumbers, scattered<"add">},
    {"scatter_amax", OnNumbers, scattered<"max">},
    {"scatter_amin", OnNumbers, scattered<"min">},
    {"searchsorted", OnOperands, sorted_positions},
};

}  // namespace

std::span<const Translator> indexing_translators() { return indexing_table; }

}  // namespace tilegrad::detail::onnx
