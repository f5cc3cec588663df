// Pooling layers over `Rank` spatial axes, with PyTorch's defaults. So `AvgPool` counts the padding by default,
// unlike the function `avg_pool`, which follows ONNX.
#pragma once

#include <optional>

#include "tilegrad/nn/lambda.hpp"
#include "tilegrad/nn/per_axis.hpp"
#include "tilegrad/ops/pool/pool.hpp"

namespace tilegrad::nn {

/// Options for a max or Lp pooling layer.
struct PoolLayerOptions {
    PerAxis stride{};  ///< Defaults to the kernel size.
    /// The padding for both sides, or the start padding of every axis followed by the end padding of every axis.
    PerAxis padding{};
    PerAxis dilation{};                  ///< Defaults to 1.
    bool ceil_mode = false;              ///< Rounds the output size up, which keeps a last, partial window.
    AutoPad auto_pad = AutoPad::NotSet;  ///< Chooses the padding automatically, instead of `padding`.
};

/// Options for an average pooling layer.
struct AvgPoolLayerOptions {
    PerAxis stride{};  ///< Defaults to the kernel size.
    /// The padding for both sides, or the start padding of every axis followed by the end padding of every axis.
    PerAxis padding{};
    bool ceil_mode = false;         ///< Rounds the output size up, which keeps a last, partial window.
    bool count_include_pad = true;  ///< Padding counts as zeros in the mean.
    std::optional<std::int64_t> divisor_override{};  ///< Divides each sum by this instead of by the window's size.
    AutoPad auto_pad = AutoPad::NotSet;              ///< Chooses the padding automatically, instead of `padding`.
};

/// `max_pool` as a layer.
template <int Rank>
struct MaxPool : Lambda {
    explicit MaxPool(const PerAxis& kernel, const PoolLayerOptions& options = {});
};
using MaxPool1d = MaxPool<1>;  ///< Takes input of shape (N, C, L).
using MaxPool2d = MaxPool<2>;  ///< Takes input of shape (N, C, H, W).
using MaxPool3d = MaxPool<3>;  ///< Takes input of shape (N, C, D, H, W).

/// `avg_pool` as a layer.
template <int Rank>
struct AvgPool : Lambda {
    explicit AvgPool(const PerAxis& kernel, const AvgPoolLayerOptions& options = {});
};
using AvgPool1d = AvgPool<1>;  ///< Takes input of shape (N, C, L).
using AvgPool2d = AvgPool<2>;  ///< Takes input of shape (N, C, H, W).
using AvgPool3d = AvgPool<3>;  ///< Takes input of shape (N, C, D, H, W).

/// `lp_pool` as a layer.
template <int Rank>
struct LPPool : Lambda {
    LPPool(double p, const PerAxis& kernel, const PoolLayerOptions& options = {});
};
using LPPool1d = LPPool<1>;  ///< Takes input of shape (N, C, L).
using LPPool2d = LPPool<2>;  ///< Takes input of shape (N, C, H, W).
using LPPool3d = LPPool<3>;  ///< Takes input of shape (N, C, D, H, W).

/// `adaptive_avg_pool` as a layer. A `size` of 1 pools globally.
template <int Rank>
struct AdaptiveAvgPool : Lambda {
    explicit AdaptiveAvgPool(const PerAxis& size);
};
using AdaptiveAvgPool1d = AdaptiveAvgPool<1>;  ///< Takes input of shape (N, C, L).
using AdaptiveAvgPool2d = AdaptiveAvgPool<2>;  ///< Takes input of shape (N, C, H, W).
using AdaptiveAvgPool3d = AdaptiveAvgPool<3>;  ///< Takes input of shape (N, C, D, H, W).

/// `adaptive_max_pool` as a layer. A `size` of 1 pools globally.
template <int Rank>
struct AdaptiveMaxPool : Lambda {
    explicit AdaptiveMaxPool(const PerAxis& size);
};
using AdaptiveMaxPool1d = AdaptiveMaxPool<1>;  ///< Takes input of shape (N, C, L).
using AdaptiveMaxPool2d = AdaptiveMaxPool<2>;  ///< Takes input of shape (N, C, H, W).
using AdaptiveMaxPool3d = AdaptiveMaxPool<3>;  ///< Takes input of shape (N, C, D, H, W).

/// `max_unpool` as a layer. Give it the kernel and options of the `max_pool_with_indices` call that it undoes.
template <int Rank>
class MaxUnpool : public Module {
public:
    explicit MaxUnpool(const PerAxis& kernel, const PoolLayerOptions& options = {});

    /// Unpools `x`. `size` is the spatial size of the result, and defaults to the size that the windows span.
    Tensor operator()(const Tensor& x, const Tensor& indices, const Ints& size = {});
    std::string describe() const override;

private:
    PoolOptions options_;
};
using MaxUnpool1d = MaxUnpool<1>;  ///< Takes input of shape (N, C, L).
using MaxUnpool2d = MaxUnpool<2>;  ///< Takes input of shape (N, C, H, W).
using MaxUnpool3d = MaxUnpool<3>;  ///< Takes input of shape (N, C, D, H, W).

}  // namespace tilegrad::nn
