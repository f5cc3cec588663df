#pragma once

#include "tilegrad/nn/module.hpp"
#include "tilegrad/nn/per_axis.hpp"
#include "tilegrad/ops/conv.hpp"
#include "tilegrad/ops/rearrange.hpp"

namespace tilegrad::nn {

/// In the order of PyTorch's arguments.
struct ConvLayerOptions {
    PerAxis stride = 1;
    PerAxis padding{};  ///< The same on both sides, or all begins then all ends.
    PerAxis dilation = 1;
    std::int64_t groups = 1;
    bool bias = true;
    PadMode padding_mode = PadMode::Constant;
    AutoPad auto_pad = AutoPad::NotSet;  ///< SameUpper is PyTorch's `padding="same"`.
};

/// A convolution from `in` to `out` channels over `Rank` spatial axes.
template <int Rank>
class Conv : public Module {
public:
    Conv(std::int64_t in, std::int64_t out, const PerAxis& kernel, const ConvLayerOptions& options = {});

    Tensor forward(Tensor x) override;
    std::string describe() const override;

    Tensor& weight;  ///< (out, in / groups, kernel...).
    Tensor& bias;    ///< (out), or an empty handle.

private:
    ConvOptions options_;
    PadMode padding_mode_;
};
using Conv1d = Conv<1>;
using Conv2d = Conv<2>;
using Conv3d = Conv<3>;

/// In the order of PyTorch's arguments.
struct ConvTransposeLayerOptions {
    PerAxis stride = 1;
    PerAxis padding{};
    PerAxis output_padding{};
    std::int64_t groups = 1;
    bool bias = true;
    PerAxis dilation = 1;
    AutoPad auto_pad = AutoPad::NotSet;
};

/// A transposed convolution from `in` to `out` channels over `Rank` spatial axes.
template <int Rank>
class ConvTranspose : public Module {
public:
    ConvTranspose(std::int64_t in, std::int64_t out, const PerAxis& kernel,
                  const ConvTransposeLayerOptions& options = {});

    Tensor forward(Tensor x) override;
    std::string describe() const override;

    Tensor& weight;  ///< (in, out / groups, kernel...).
    Tensor& bias;    ///< (out), or an empty handle.

private:
    ConvTransposeOptions options_;
};
using ConvTranspose1d = ConvTranspose<1>;
using ConvTranspose2d = ConvTranspose<2>;
using ConvTranspose3d = ConvTranspose<3>;

}  // namespace tilegrad::nn
