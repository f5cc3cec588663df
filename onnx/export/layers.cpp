// Products, convolution and normalization.
#include <numeric>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/onnx/export/translation.hpp"

namespace tilegrad::detail::onnx {
namespace {

/// An input, or `fill` in its place if it is left out.
std::string input_or(Translation& t, std::size_t i, const Shape& shape, double fill) {
    return t.input(i).defined() ? t.x(i) : t.constant(full(shape, fill, t.dtype()));
}

/// `y` times input 1 plus input 2, where those are given.
std::string scaled_and_shifted(Translation& t, std::string y, const Shape& shape) {
    if (t.input(1).defined()) y = t.add("Mul", {y, t.reshape(t.x(1), shape)});
    if (t.input(2).defined()) y = t.add("Add", {y, t.reshape(t.x(2), shape)});
    return y;
}

Shape per_channel(const Tensor& x) {
    Shape shape(x.shape().size() - 1, 1);
    shape[0] = x.size(1);
    return shape;
}

Outputs linear_layer(Translation& t) {
    if (t.input().rank() == 2 && is_floating(t.dtype()))
        return t.add("Gemm", t.all_x(), {{"transB", std::int64_t{1}}});
    const std::string product = t.add("MatMul", {t.x(), t.add("Transpose", {t.x(1)}, {{"perm", Ints{1, 0}}})});
    return t.input(2).defined() ? t.add("Add", {product, t.x(2)}) : product;
}

template <OpName Op>
Outputs convolution(Translation& t) {
    const Shape& weight = t.input(1).shape();
    NodeAttributes attributes = {{"kernel_shape", Ints(weight.begin() + 2, weight.end())},
                                 {"strides", t.integers("stride")},
                                 {"pads", t.integers("padding")},
                                 {"dilations", t.integers("dilation")},
                                 {"group", t.integer("groups")}};
    if (t.has("output_padding")) attributes["output_padding"] = t.integers("output_padding");
    return t.add(Op.text, t.all_x(), attributes);
}

Outputs batch_normalized(Translation& t) {
    if (!t.flag("training")) {
        const Shape channels = {t.input().size(1)};
        return t.add("BatchNormalization",
                     {t.x(), input_or(t, 1, channels, 1), input_or(t, 2, channels, 0), t.x(3), t.x(4)},
                     {{"epsilon", t.real("eps")}});
    }
    // A layer without running statistics uses the batch's in every mode.
    Ints axes(t.input().shape().size() - 1);
    std::iota(axes.begin(), axes.end(), 1);
    axes[0] = 0;
    const std::string x = t.x();
    const std::string centered = t.add("Sub", {x, t.reduce("ReduceMean", x, axes, true)});
    const std::string variance = t.reduce("ReduceMean", t.add("Mul", {centered, centered}), axes, true);
    const std::string y =
        t.add("Div", {centered, t.add("Sqrt", {t.add("Add", {variance, t.number(t.real("eps"))})})});
    return scaled_and_shifted(t, y, per_channel(t.input()));
}

Outputs group_normalized(Translation& t) {
    const Tensor& x = t.input();
    const std::int64_t groups = t.integer("groups");
    const NodeAttributes attributes = {{"epsilon", t.real("eps")}};
    if (groups == x.size(1) && x.rank() > 2) {
        return t.add("InstanceNormalization", {t.x(), input_or(t, 1, {groups}, 1), input_or(t, 2, {groups}, 0)},
                     attributes);
    }
    const std::string grouped =
        t.reshape(t.x(), {x.size(0), groups,
                          x.size(1) / groups * element_count("export", {x.shape().begin() + 2, x.shape().end()})});
    const std::string y =
        t.add("InstanceNormalization",
              {grouped, t.constant(ones({groups}, t.dtype())), t.constant(zeros({groups}, t.dtype()))}, attributes);
    return scaled_and_shifted(t, t.reshape(y, x.shape()), per_channel(x));
}

Outputs layer_normalized(Translation& t) {
    const Shape shape = t.integers("normalized_shape");
    return t.add("LayerNormalization", {t.x(), input_or(t, 1, shape, 1), t.x(2)},
                 {{"axis", -std::ssize(shape)}, {"epsilon", t.real("eps")}});
}

Outputs rms_normalized(Translation& t) {
    const Shape shape = t.integers("normalized_shape");
    Ints axes(shape.size());
    std::iota(axes.begin(), axes.end(), -std::ssize(shape));
    const std::string x = t.x();
    const std::string mean_square = t.reduce("ReduceMean", t.add("Mul", {x, x}), axes, true);
    return scaled_and_shifted(
        t, t.add("Div", {x, t.add("Sqrt", {t.add("Add", {mean_square, t.number(t.real("eps"))})})}), shape);
}

using enum Works;

constexpr Translator layer_table[] = {
    {"batch_norm", OnNumbers, batch_normalized},
    {"conv", OnNumbers, convolution<"Conv">},
    {"conv_transpose", OnNumbers, convolution<"ConvTranspose">},
    {"group_norm", OnNumbers, group_normalized},
    {"layer_norm", OnNumbers, layer_normalized},
    {"linear", OnNumbers, linear_layer},
    {"matmul", OnNumbers, same_as<"MatMul">},
    {"rms_norm", OnNumbers, rms_normalized},
};

}  // namespace

std::span<const Translator> layer_translators() { return layer_table; }

}  // namespace tilegrad::detail::onnx
