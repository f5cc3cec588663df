#pragma once

#include "tilegrad/nn/module.hpp"
#include "tilegrad/nn/per_axis.hpp"
#include "tilegrad/ops/conv/conv.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"

namespace tilegrad::nn {

/// Options for a convolution layer, in the order of PyTorch's arguments.
struct ConvLayerOptions {
    PerAxis stride = 1;  ///< The step between windows.
    /// The padding for both sides, or the start padding of every axis followed by the end padding of every axis.
    PerAxis padding{};
    PerAxis dilation = 1;                      ///< The spacing between the elements of the kernel.
    std::int64_t groups = 1;                   ///< The number of channel groups that are convolved separately.
    bool bias = true;                          ///< Whether the layer has a bias.
    PadMode padding_mode = PadMode::Constant;  ///< How the input is padded. Constant pads with zeros.
    AutoPad auto_pad = AutoPad::NotSet;        ///< SameUpper is PyTorch's `padding="same"`.
    DType dtype = DType::Float32;              ///< The dtype of the parameters.
};

/// A convolution layer from `in` to `out` channels over `Rank` spatial axes. Its output is channels-last in memory.
template <int Rank>
class Conv : public Module {
public:
    TILEGRAD_ASSIGNABLE(Conv);
    Conv(std::int64_t in, std::int64_t out, const PerAxis& kernel, const ConvLayerOptions& options = {});

    Tensor forward(Tensor x) override;
    std::string describe() const override;

    Tensor& weight;  ///< Shape (out, in / groups, kernel...).
    Tensor& bias;    ///< Shape (out), or undefined if the layer has no bias.

private:
    ConvOptions options_;
    PadMode padding_mode_;
};
using Conv1d = Conv<1>;  ///< Takes input of shape (N, C, L).
using Conv2d = Conv<2>;  ///< Takes input of shape (N, C, H, W).
using Conv3d = Conv<3>;  ///< Takes input of shape (N, C, D, H, W).

/// Options for a transposed convolution layer, in the order of PyTorch's arguments.
struct ConvTransposeLayerOptions {
    PerAxis stride = 1;        ///< The upsampling factor.
    PerAxis padding{};         ///< How much is cropped from each side of the output.
    PerAxis output_padding{};  ///< Extra length added at the end of each spatial axis of the output.
    std::int64_t groups = 1;   ///< The number of channel groups that are convolved separately.
    bool bias = true;          ///< Whether the layer has a bias.
    PerAxis dilation = 1;      ///< The spacing between the elements of the kernel.
    /// With SameUpper or SameLower, the output length is the input length times the stride.
    AutoPad auto_pad = AutoPad::NotSet;
    DType dtype = DType::Float32;  ///< The dtype of the parameters.
};

/// A transposed convolution from `in` to `out` channels over `Rank` spatial axes.
template <int Rank>
class ConvTranspose : public Module {
public:
    TILEGRAD_ASSIGNABLE(ConvTranspose);
    ConvTranspose(std::int64_t in, std::int64_t out, const PerAxis& kernel,
                  const ConvTransposeLayerOptions& options = {});

    Tensor forward(Tensor x) override;
    std::string describe() const override;

    Tensor& weight;  ///< Shape (in, out / groups, kernel...).
    Tensor& bias;    ///< Shape (out), or undefined if the layer has no bias.

private:
    ConvTransposeOptions options_;
};
using ConvTranspose1d = ConvTranspose<1>;  ///< Takes input of shape (N, C, L).
using ConvTranspose2d = ConvTranspose<2>;  ///< Takes input of shape (N, C, H, W).
using ConvTranspose3d = ConvTranspose<3>;  ///< Takes input of shape (N, C, D, H, W).

}  // namespace tilegrad::nn
