#pragma once

#include "tilegrad/nn/module.hpp"
#include "tilegrad/nn/per_axis.hpp"
#include "tilegrad/ops/conv/conv.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"

namespace tilegrad::nn {

/// How a convolution layer works, in the order of PyTorch's arguments.
struct ConvLayerOptions {
    PerAxis stride = 1;                        ///< The step between windows.
    PerAxis padding{};                         ///< The same on both sides, or all begins then all ends.
    PerAxis dilation = 1;                      ///< The step between the taps of a window.
    std::int64_t groups = 1;                   ///< Runs of channels that are convolved apart.
    bool bias = true;                          ///< Whether the layer has one.
    PadMode padding_mode = PadMode::Constant;  ///< What the padding holds. Constant is zeros.
    AutoPad auto_pad = AutoPad::NotSet;        ///< SameUpper is PyTorch's `padding="same"`.
    DType dtype = DType::Float32;              ///< Of the parameters.
};

/// A convolution from `in` to `out` channels over `Rank` spatial axes.
template <int Rank>
class Conv : public Module {
public:
    TILEGRAD_ASSIGNABLE(Conv);
    Conv(std::int64_t in, std::int64_t out, const PerAxis& kernel, const ConvLayerOptions& options = {});

    Tensor forward(Tensor x) override;
    std::string describe() const override;

    Tensor& weight;  ///< (out, in / groups, kernel...).
    Tensor& bias;    ///< (out), or an empty handle.

private:
    ConvOptions options_;
    PadMode padding_mode_;
};
using Conv1d = Conv<1>;  ///< For (N, C, L).
using Conv2d = Conv<2>;  ///< For (N, C, H, W).
using Conv3d = Conv<3>;  ///< For (N, C, D, H, W).

/// How a transposed convolution layer works, in the order of PyTorch's arguments.
struct ConvTransposeLayerOptions {
    PerAxis stride = 1;                  ///< The factor by which lengths grow.
    PerAxis padding{};                   ///< Cut from the output.
    PerAxis output_padding{};            ///< Added at the end of the output.
    std::int64_t groups = 1;             ///< Runs of channels that are convolved apart.
    bool bias = true;                    ///< Whether the layer has one.
    PerAxis dilation = 1;                ///< The step between the taps of a window.
    AutoPad auto_pad = AutoPad::NotSet;  ///< The Same modes give in * stride outputs.
    DType dtype = DType::Float32;        ///< Of the parameters.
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

    Tensor& weight;  ///< (in, out / groups, kernel...).
    Tensor& bias;    ///< (out), or an empty handle.

private:
    ConvTransposeOptions options_;
};
using ConvTranspose1d = ConvTranspose<1>;  ///< For (N, C, L).
using ConvTranspose2d = ConvTranspose<2>;  ///< For (N, C, H, W).
using ConvTranspose3d = ConvTranspose<3>;  ///< For (N, C, D, H, W).

}  // namespace tilegrad::nn
