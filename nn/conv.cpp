#include "tilegrad/nn/conv.hpp"

#include "tilegrad/nn/layer_support.hpp"

namespace tilegrad::nn {
namespace {

constexpr std::string_view conv_names[] = {"", "Conv1d", "Conv2d", "Conv3d"};
constexpr std::string_view transpose_names[] = {"", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"};

/// A weight of shape (first, second / groups, kernel...).
Tensor new_weight(std::string_view layer, int rank, std::int64_t first, std::int64_t second, const Ints& kernel,
                  std::int64_t groups) {
    detail::checked_count(layer, "the number of channels", std::min(first, second));
    detail::checked_count(layer, "groups", groups);
    detail::require(first % groups == 0 && second % groups == 0, layer,
                    "{} groups do not divide both channel counts, {} and {}", groups, second, first);
    Shape shape{first, second / groups};
    for (const std::int64_t length : detail::per_axis(layer, "kernel", kernel, rank, 0)) {
        shape.push_back(detail::checked_count(layer, "a length of the kernel", length));
    }
    return detail::fan_in_uniform(shape, detail::element_count(layer, shape) / first);
}

Tensor new_bias(bool wanted, std::int64_t out, const Tensor& weight) {
    return wanted ? detail::fan_in_uniform({out}, weight.numel() / weight.size(0)) : Tensor();
}

Ints kernel_of(const Tensor& weight) { return {weight.shape().begin() + 2, weight.shape().end()}; }

template <class Options>
std::string describe_conv(std::string_view layer, std::int64_t in, std::int64_t out, const Tensor& weight,
                          const Options& options) {
    std::string text = fmt::format("{}({}, {}, kernel {}", layer, in, out, to_string(kernel_of(weight)));
    if (options.stride != Ints{1}) text += ", stride " + to_string(options.stride);
    if (options.dilation != Ints{1}) text += ", dilation " + to_string(options.dilation);
    if (options.groups != 1) text += fmt::format(", groups {}", options.groups);
    return text + ')';
}

}  // namespace

template <int Rank>
Conv<Rank>::Conv(std::int64_t in, std::int64_t out, const PerAxis& kernel, const ConvLayerOptions& options)
    : weight(add_parameter("weight", new_weight(conv_names[Rank], Rank, out, in, kernel, options.groups))),
      bias(add_parameter("bias", new_bias(options.bias, out, weight))),
      options_{options.stride, options.padding, options.dilation, options.groups, options.auto_pad},
      padding_mode_(options.padding_mode) {
    to(options.dtype);
}

template <int Rank>
Tensor Conv<Rank>::forward(Tensor x) {
    detail::require_batch(conv_names[Rank], x, Rank);
    if (padding_mode_ == PadMode::Constant) return conv(x, weight, bias, options_);

    const detail::Window window = detail::resolve_window(
        conv_names[Rank], x.shape(),
        {kernel_of(weight), options_.stride, options_.padding, options_.dilation, options_.auto_pad});
    Ints padding;
    for (int axis = Rank - 1; axis >= 0; --axis) {
        padding.push_back(window[axis].pad_begin);
        padding.push_back(window[axis].pad_end);
    }
    return conv(pad(x, padding, padding_mode_), weight, bias,
                {.stride = options_.stride, .dilation = options_.dilation, .groups = options_.groups});
}

template <int Rank>
std::string Conv<Rank>::describe() const {
    return describe_conv(conv_names[Rank], weight.size(1) * options_.groups, weight.size(0), weight, options_);
}

template <int Rank>
ConvTranspose<Rank>::ConvTranspose(std::int64_t in, std::int64_t out, const PerAxis& kernel,
                                   const ConvTransposeLayerOptions& options)
    : weight(add_parameter("weight", new_weight(transpose_names[Rank], Rank, in, out, kernel, options.groups))),
      bias(add_parameter("bias", new_bias(options.bias, out, weight))),
      options_{options.stride,   options.padding, options.output_padding,
               options.dilation, options.groups,  options.auto_pad} {
    to(options.dtype);
}

template <int Rank>
Tensor ConvTranspose<Rank>::forward(Tensor x) {
    detail::require_batch(transpose_names[Rank], x, Rank);
    return conv_transpose(x, weight, bias, options_);
}

template <int Rank>
std::string ConvTranspose<Rank>::describe() const {
    return describe_conv(transpose_names[Rank], weight.size(0), weight.size(1) * options_.groups, weight, options_);
}

template class Conv<1>;
template class Conv<2>;
template class Conv<3>;
template class ConvTranspose<1>;
template class ConvTranspose<2>;
template class ConvTranspose<3>;

}  // namespace tilegrad::nn
