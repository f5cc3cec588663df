#include "tilegrad/ops/conv/conv.hpp"

#include <algorithm>
#include <utility>

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/primitives/call.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/common/products.hpp"
#include "tilegrad/ops/conv/channels.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"

namespace tilegrad {
namespace detail {
namespace {

using ConvPass = primitive::Conv::Pass;

Ints per_window_axis(const Window& window, std::int64_t WindowAxis::* option) {
    Ints values;
    for (const WindowAxis& axis : window) values.push_back(axis.*option);
    return values;
}

Attributes attributes_of(const ConvGeometry& geometry, AutoPad auto_pad) {
    Ints padding = per_window_axis(geometry.window, &WindowAxis::pad_begin);
    for (const WindowAxis& axis : geometry.window) padding.push_back(axis.pad_end);
    return {{"stride", per_window_axis(geometry.window, &WindowAxis::stride)},
            {"padding", padding},
            {"dilation", per_window_axis(geometry.window, &WindowAxis::dilation)},
            {"groups", geometry.groups},
            {"auto_pad", std::string(to_string(auto_pad))}};
}

Tensor sum_per_channel(const Tensor& y) {
    Ints axes{0};
    for (int axis = 2; axis < y.rank(); ++axis) axes.push_back(axis);
    return sum(y, axes);
}

DType common_dtype(const Tensor& a, const Tensor& b, const Tensor& optional = {}) {
    const DType dtype = promote(a.dtype(), b.dtype());
    return optional.defined() ? promote(dtype, optional.dtype()) : dtype;
}

Shape with_axes(Shape leading, const Window& window, std::int64_t WindowAxis::* length) {
    for (const WindowAxis& axis : window) leading.push_back(axis.*length);
    return leading;
}

/// The forward pass or the input gradient, with `channels` in its result.
Tensor convolve(std::string_view op, ConvPass pass, const ConvGeometry& geometry, std::int64_t channels,
                const Tensor& image, const Tensor& weight, const Tensor& bias) {
    const DType dtype = common_dtype(image, weight, bias);
    const auto length = pass == ConvPass::Forward ? &WindowAxis::output : &WindowAxis::input;
    const Tensor result = new_tensor(op, with_axes({image.size(0), channels}, geometry.window, length),
                                     compute_dtype(dtype), Layout::ChannelsLast);
    submit(op, primitive::Conv{pass, geometry}, {image, weight, bias}, {result});
    return converted(result, dtype);
}

Tensor normal(const Shape& shape) { return randn(shape, DType::Float64); }

struct Conv {
    static constexpr std::string_view name = "conv";
    static constexpr Saves saves = save::input(0) | save::input(1);
    static constexpr std::size_t optional_from = 2;
    ConvGeometry geometry;
    AutoPad auto_pad = AutoPad::NotSet;

    Tensor forward(const Tensor& x, const Tensor& weight, const Tensor& bias) const {
        return convolve(name, ConvPass::Forward, geometry, weight.size(0), x, weight, bias);
    }
    void backward(BackwardStep& step) const;
    Attributes attributes() const { return attributes_of(geometry, auto_pad); }
    static Samples samples() {
        const auto with = [](const ConvOptions& options) {
            return [=](const Tensors& x) { return conv(x[0], x[1], x.size() > 2 ? x[2] : Tensor(), options); };
        };
        return {{with({.padding = {1}}), {normal({2, 3, 5, 4}), normal({4, 3, 3, 3}), normal({4})}},
                {with({.padding = {1}}), {normal({2, 8, 15, 14}), normal({9, 8, 3, 3}) / 8}},
                {with({.stride = {2}, .padding = {1, 2}, .dilation = {3}, .groups = 2}),
                 {normal({2, 4, 11}), normal({6, 2, 2})}},
                {with({.stride = {1, 2, 1}, .groups = 3}),
                 {normal({1, 3, 3, 5, 3}), normal({3, 1, 2, 3, 2}), normal({3})}}};
    }
};

struct ConvTranspose {
    static constexpr std::string_view name = "conv_transpose";
    static constexpr Saves saves = save::input(0) | save::input(1);
    static constexpr std::size_t optional_from = 2;
    ConvGeometry geometry;  ///< Of the convolution that this is the transpose of.
    AutoPad auto_pad = AutoPad::NotSet;

    Tensor forward(const Tensor& y, const Tensor& weight, const Tensor& bias) const {
        return convolve(name, ConvPass::InputGradient, geometry, weight.size(1) * geometry.groups, y, weight, bias);
    }
    void backward(BackwardStep& step) const;
    Attributes attributes() const {
        Ints output_padding;
        for (const WindowAxis& axis : geometry.window) {
            output_padding.push_back(axis.input + axis.pad_begin + axis.pad_end - (axis.output - 1) * axis.stride -
                                     axis.extent());
        }
        Attributes list = attributes_of(geometry, auto_pad);
        list.push_back({"output_padding", output_padding});
        return list;
    }
    static Samples samples() {
        const auto with = [](const ConvTransposeOptions& options) {
            return [=](const Tensors& x) { return conv_transpose(x[0], x[1], x[2], options); };
        };
        return {{with({.stride = {2}, .padding = {1}, .output_padding = {1}}),
                 {normal({2, 3, 3, 4}), normal({3, 2, 3, 3}), normal({2})}},
                {with({.stride = {3}, .groups = 2}), {normal({2, 4, 5}), normal({4, 3, 2}), normal({6})}}};
    }
};

struct ConvWeightBackward {
    static constexpr std::string_view name = "conv_weight_backward";
    static constexpr Saves saves = save::inputs;
    ConvGeometry geometry;
    StrongZeros zeros{.second = true};  ///< Those of the upstream gradient.

    Tensor forward(const Tensor& x, const Tensor& y) const {
        const Shape shape =
            with_axes({y.size(1), x.size(1) / geometry.groups}, geometry.window, &WindowAxis::kernel);
        Tensor weight = new_tensor(name, shape, common_dtype(x, y));
        submit(name, primitive::Conv{ConvPass::WeightGradient, geometry, zeros}, {x, y}, {weight});
        return weight;
    }
    void backward(BackwardStep& step) const {
        if (step.needs(0)) step.give(0, run_op(ConvTranspose{geometry}, step.input(1), step.dy(), Tensor()));
        if (step.needs(1)) step.give(1, run_op(Conv{geometry}, step.input(0), step.dy(), Tensor()));
    }
    static Samples samples() {
        const Shape input{2, 3, 5, 6};
        const ConvWeightBackward op{{resolve_window(name, input, {.kernel = {3, 2}, .stride = {1, 2}})}};
        return {{[op](const Tensors& x) { return run_op(op, x[0], x[1]); }, {normal(input), normal({2, 4, 3, 3})}}};
    }
};

void Conv::backward(BackwardStep& step) const {
    if (step.needs(2)) step.give(2, sum_per_channel(step.dy()));
    if (step.needs(1)) step.give(1, run_op(ConvWeightBackward{geometry}, step.input(0), step.dy()));
    if (step.needs(0)) step.give(0, run_op(ConvTranspose{geometry}, step.dy(), step.input(1), Tensor()));
}

void ConvTranspose::backward(BackwardStep& step) const {
    if (step.needs(2)) step.give(2, sum_per_channel(step.dy()));
    if (step.needs(1))
        step.give(1, run_op(ConvWeightBackward{geometry, {.first = true}}, step.dy(), step.input(0)));
    if (step.needs(0)) step.give(0, run_op(Conv{geometry}, step.dy(), step.input(1), Tensor()));
}

/// Checks what both directions ask of their operands, and gives the kernel's lengths.
Ints checked_kernel(std::string_view op, const Tensor& x, const Tensor& weight, std::int64_t groups) {
    if (!x.defined() || !weight.defined()) fail_on_empty_input(op, x.defined() ? 1 : 0);
    require_floating(op, "input", x);
    require_floating(op, "weight", weight);
    require(weight.rank() >= 3 && weight.rank() <= 5, op,
            "the weight has shape {}; expected two channel axes and 1 to 3 spatial ones", weight.shape());
    require(
        x.rank() == weight.rank(), op,
        "the input has shape {}; for weight {}, expected rank {}: (N, C, ...). unsqueeze(x, 0) adds a batch axis",
        x.shape(), weight.shape(), weight.rank());
    require(groups >= 1 && groups <= INT32_MAX && weight.shape()[0] % groups == 0, op,
            "got {} groups; expected a positive number that divides axis 0 of the weight {}", groups,
            weight.shape());
    require(weight.shape()[1] <= max_elements / groups, op,
            "{} groups of the weight {} would have more than 2^48 channels", groups, weight.shape());
    return {weight.shape().begin() + 2, weight.shape().end()};
}

void require_channels(std::string_view op, const Tensor& x, const Tensor& weight, std::int64_t in_channels,
                      const Tensor& bias, std::int64_t out_channels) {
    if (x.shape()[1] != in_channels) {
        fail(op, "the input {} has {} channels (axis 1), but the weight {} expects {}. {}", x.shape(), x.shape()[1],
             weight.shape(), in_channels, channels_cure(x, in_channels));
    }
    if (!bias.defined()) return;
    require(bias.shape() == Shape{out_channels}, op, "the bias has shape {}; expected ({}) for weight {}",
            bias.shape(), out_channels, weight.shape());
}

/// Kernels lay the padding out in memory, even where a stride or a dilation skips it.
void require_moderate_padding(std::string_view op, const Window& window, std::int64_t channels) {
    constexpr double most_added = 0x1p28;
    auto plain = static_cast<double>(channels);
    double padded = plain;
    Ints padding;
    for (const WindowAxis& axis : window) {
        plain *= static_cast<double>(axis.input);
        padded *= static_cast<double>(axis.input + axis.pad_begin + axis.pad_end);
        padding.push_back(std::max(axis.pad_begin, axis.pad_end));
    }
    require(padded - plain <= std::max(plain, most_added), op,
            "padding {} comes to {:.3g} elements for each sample; expected at most 2^28, or as many as "
            "the input has",
            padding, padded - plain);
}

/// The window of the convolution whose outputs are shaped like `input`.
Window transposed_window(const Shape& input, const Ints& kernel, const ConvTransposeOptions& options) {
    constexpr std::string_view op = ConvTranspose::name;
    // The options are those of any window, so they are checked on an input in which every window fits.
    Shape roomy = input;
    std::fill(roomy.begin() + 2, roomy.end(), INT64_MAX / 2);
    Window window =
        resolve_window(op, roomy, {kernel, options.stride, options.padding, options.dilation, options.auto_pad});
    const Ints extra = per_axis(op, "output_padding", options.output_padding, static_cast<int>(window.size()), 0);
    for (std::size_t i = 0; i < window.size(); ++i) {
        WindowAxis& axis = window[i];
        axis.output = input[2 + i];
        require(axis.output > 0 && axis.output <= max_elements / axis.stride, op,
                "the input has shape {}; expected spatial axes that are neither empty nor too long for stride {}",
                input, axis.stride);
        require(extra[i] >= 0 && extra[i] < std::max(axis.stride, axis.dilation), op,
                "got output_padding {}; expected it below the stride, {}, or the dilation, {}",
                options.output_padding, axis.stride, axis.dilation);
        const std::int64_t full = (axis.output - 1) * axis.stride + axis.extent() + extra[i];
        if (options.auto_pad == AutoPad::SameUpper || options.auto_pad == AutoPad::SameLower) {
            const std::int64_t total = full - axis.output * axis.stride;
            axis.pad_begin = options.auto_pad == AutoPad::SameUpper ? floor_div(total, 2) : ceil_div(total, 2);
            axis.pad_end = total - axis.pad_begin;
        }
        axis.input = full - axis.pad_begin - axis.pad_end;
        require(axis.input > 0, op, "padding {} leaves nothing of the {} outputs along axis {}", options.padding,
                full, 2 + i);
    }
    return window;
}

}  // namespace

TILEGRAD_REGISTER_OPS(conv, Conv, ConvTranspose, ConvWeightBackward);

}  // namespace detail

ExactConvolutions::ExactConvolutions() noexcept : earlier_(std::exchange(detail::exact_convolutions, true)) {}
ExactConvolutions::~ExactConvolutions() { detail::exact_convolutions = earlier_; }

Tensor conv(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
    constexpr std::string_view op = detail::Conv::name;
    const Ints kernel = detail::checked_kernel(op, x, weight, options.groups);
    detail::require_channels(op, x, weight, weight.shape()[1] * options.groups, bias, weight.shape()[0]);
    const detail::Window window = detail::resolve_window(
        op, x.shape(), {kernel, options.stride, options.padding, options.dilation, options.auto_pad});
    detail::require_moderate_padding(op, window, x.shape()[1]);
    return detail::run_product(detail::Conv{{window, options.groups, detail::exact_convolutions}, options.auto_pad},
                               x, weight, bias);
}

Tensor conv_transpose(const Tensor& x, const Tensor& weight, const Tensor& bias,
                      const ConvTransposeOptions& options) {
    constexpr std::string_view op = detail::ConvTranspose::name;
    const Ints kernel = detail::checked_kernel(op, x, weight, options.groups);
    detail::require_channels(op, x, weight, weight.shape()[0], bias, weight.shape()[1] * options.groups);
    const detail::Window window = detail::transposed_window(x.shape(), kernel, options);
    detail::require_moderate_padding(op, window, weight.shape()[1] * options.groups);
    return detail::run_product(
        detail::ConvTranspose{{window, options.groups, detail::exact_convolutions}, options.auto_pad}, x, weight,
        bias);
}

}  // namespace tilegrad
