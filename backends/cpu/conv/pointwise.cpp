// Convolutions with one tap, as plain matrix products of (pixels, channels).
#include <algorithm>

#include "tilegrad/backends/cpu/conv/problem.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

/// The pixels of `image` that the windows meet.
Tensor met_pixels(const Tensor& image, const Window& window) {
    Shape shape = image.shape();
    Ints strides = image.strides();
    for (std::size_t i = 0; i < window.size(); ++i) {
        shape[2 + i] = window[i].output;
        if (window[i].output > 1) strides[2 + i] *= window[i].stride;
    }
    return strided_view(image, shape, strides);
}

/// `image` as (pixels, channels), copied unless it is channels-last and has the dtype.
Tensor as_pixels(const Tensor& image, DType dtype) {
    const std::int64_t channels = image.shape()[1];
    return strided_view(converted(image, dtype, Layout::ChannelsLast), {image.numel() / channels, channels},
                        {channels, 1});
}

/// (out, in). A product widens 16-bit floats by itself.
Tensor as_matrix(const Tensor& weight, DType dtype) {
    const Tensor readable = compute_dtype(weight.dtype()) == dtype ? weight : converted(weight, dtype);
    return strided_view(readable, {weight.shape()[0], weight.shape()[1]},
                        {readable.strides()[0], readable.strides()[1]});
}

Tensor transposed(const Tensor& matrix) { return permuted_view(matrix, {1, 0}); }

void write_weight_gradient(const Call& call, const Window& window, StrongZeros zeros) {
    const Tensor& weight = call.output();
    const DType dtype = compute_dtype(weight.dtype());
    Tensor a = as_pixels(call.input(1), dtype);
    Tensor b = as_pixels(met_pixels(call.input(0), window), dtype);
    Tensor target = strided_view(weight, {a.size(1), b.size(1)}, {weight.strides()[0], weight.strides()[1]});
    // Vectors run along the columns of a product, so those should not be few.
    if (b.size(1) < std::min<std::int64_t>(a.size(1), 64)) {
        std::swap(a, b);
        target = transposed(target);
    } else {
        std::swap(zeros.first, zeros.second);
    }
    const bool is_direct = target.dtype() == dtype && target.body().row_major;
    const Tensor product = is_direct ? target : new_tensor(call.name, target.shape(), dtype);
    submit(call.name, primitive::Matmul{zeros}, {transposed(a), b, Tensor()}, {product});
    if (!is_direct) copy(call.name, product, target);
}

}  // namespace

bool is_pointwise(const Call& call, const primitive::Conv& conv) {
    // The gradient of an input with skipped pixels has gaps, which the direct method fills.
    const bool may_skip = conv.pass != primitive::Conv::Pass::InputGradient;
    const auto is_one_tap = [&](const WindowAxis& axis) {
        return axis.kernel == 1 && axis.pad_begin == 0 &&
               (may_skip ? (axis.output - 1) * axis.stride < axis.input
                         : axis.stride == 1 && axis.output == axis.input);
    };
    return conv.geometry.groups == 1 && std::ranges::all_of(conv.geometry.window, is_one_tap) &&
           call.input(0).numel() > 0 && call.input(1).numel() > 0 && call.output().numel() > 0;
}

void convolve_pointwise(const Call& call, const primitive::Conv& conv) {
    using Pass = primitive::Conv::Pass;
    const Window& window = conv.geometry.window;
    if (conv.pass == Pass::WeightGradient) return write_weight_gradient(call, window, conv.zeros);
    const DType dtype = call.output().dtype();
    const Tensor weight = as_matrix(call.input(1), dtype);
    const Tensor bias = call.input(2).defined() ? converted(call.input(2), dtype, Layout::ChannelsFirst) : Tensor();
    submit(call.name, primitive::Matmul{},
           {as_pixels(met_pixels(call.input(0), window), dtype),
            conv.pass == Pass::Forward ? transposed(weight) : weight, bias},
           {as_pixels(call.output(), dtype)});
}

}  // namespace tilegrad::detail
