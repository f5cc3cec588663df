// The one form that the kernels know: three spatial axes, and the groups as an axis of their own.
#pragma once

#include <array>
#include <string_view>

#include "tilegrad/framework/primitives/call.hpp"

namespace tilegrad::detail {

/// The axes of `ConvProblem::x` and `y`.
enum ImageAxis { BatchAxis, GroupAxis, ChannelAxis, DepthAxis, HeightAxis, WidthAxis };

/// Inputs and outputs of a convolution. `y` is float32 or float64, and contiguous along its channels.
struct ConvProblem {
    std::string_view op;
    Tensor x;
    Tensor y;
    std::array<WindowAxis, 3> window;
    /// Each channel meets only itself. Then there is one group, and the weights have one input channel.
    bool depthwise = false;
    StrongZeros zeros{};  ///< Of `x` or of `y`, when the two are correlated.

    std::int64_t groups() const { return y.shape()[GroupAxis]; }
    std::int64_t in_channels() const { return depthwise ? 1 : x.shape()[ChannelAxis]; }
    std::int64_t out_channels() const { return y.shape()[ChannelAxis]; }
    std::int64_t taps() const { return window[0].kernel * window[1].kernel * window[2].kernel; }
};

/// `weight` (group, out, in, depth, height, width) as panels for `Product`, padded with zeros:
/// (group, panel, depth, height, width, in, column). With `flipped`, the taps come in reverse.
Tensor pack_weights(std::string_view op, const Tensor& weight, DType dtype, bool flipped);

/// Writes `y` from packed weights and an optional `bias` (group, out), one product per window.
void convolve_directly(const ConvProblem& problem, const Tensor& packed, const Tensor& bias);
/// Writes `taps` (group, depth, height, width, in, out), one product per window.
void correlate_directly(const ConvProblem& problem, const Tensor& taps);

/// Whether a call has one tap and one group, and is a plain matrix product.
bool is_pointwise(const Call& call, const primitive::Conv& conv);
void convolve_pointwise(const Call& call, const primitive::Conv& conv);

namespace winograd {

/// Whether Winograd's method applies to the problem, and is the faster.
bool suits(const ConvProblem& problem);
/// As `convolve_directly`, with a quarter of the multiplications. Blocks with huge, infinite or NaN values go
/// window by window, since the transforms would spread those.
void convolve(const ConvProblem& problem, const Tensor& packed, const Tensor& bias);
/// As `correlate_directly`, with a quarter of the multiplications.
void correlate(const ConvProblem& problem, const Tensor& taps);

/// Whether the weights outweigh the images. Then the next two are faster. They take `weight` as it lies, which is
/// (group, out, in, depth, height, width).
bool is_deep(const ConvProblem& problem);
void convolve_deep(const ConvProblem& problem, const Tensor& weight, const Tensor& bias, bool flipped);
void correlate_deep(const ConvProblem& problem, const Tensor& weight);

}  // namespace winograd
}  // namespace tilegrad::detail
