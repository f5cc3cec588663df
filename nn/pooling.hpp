// Pooling layers over `Rank` spatial axes. Their defaults are PyTorch's, where those of `avg_pool` are ONNX's.
#pragma once

#include <optional>

#include "tilegrad/nn/lambda.hpp"
#include "tilegrad/nn/per_axis.hpp"
#include "tilegrad/ops/pool/pool.hpp"

namespace tilegrad::nn {

/// The window of a max or Lp pooling layer.
struct PoolLayerOptions {
    PerAxis stride{};                    ///< Empty: the kernel.
    PerAxis padding{};                   ///< The same on both sides, or all begins then all ends.
    PerAxis dilation{};                  ///< Empty: 1.
    bool ceil_mode = false;              ///< Keep a last window that hangs over the end.
    AutoPad auto_pad = AutoPad::NotSet;  ///< In place of `padding`.
};

/// The window of an average pooling layer.
struct AvgPoolLayerOptions {
    PerAxis stride{};                                ///< Empty: the kernel.
    PerAxis padding{};                               ///< The same on both sides, or all begins then all ends.
    bool ceil_mode = false;                          ///< Keep a last window that hangs over the end.
    bool count_include_pad = true;                   ///< Padding counts as zeros in the mean.
    std::optional<std::int64_t> divisor_override{};  ///< Divide each sum by this.
    AutoPad auto_pad = AutoPad::NotSet;              ///< In place of `padding`.
};

/// `max_pool` as a layer.
template <int Rank>
struct MaxPool : Lambda {
    explicit MaxPool(const PerAxis& kernel, const PoolLayerOptions& options = {});
};
using MaxPool1d = MaxPool<1>;  ///< For (N, C, L).
using MaxPool2d = MaxPool<2>;  ///< For (N, C, H, W).
using MaxPool3d = MaxPool<3>;  ///< For (N, C, D, H, W).

/// `avg_pool` as a layer.
template <int Rank>
struct AvgPool : Lambda {
    explicit AvgPool(const PerAxis& kernel, const AvgPoolLayerOptions& options = {});
};
using AvgPool1d = AvgPool<1>;  ///< For (N, C, L).
using AvgPool2d = AvgPool<2>;  ///< For (N, C, H, W).
using AvgPool3d = AvgPool<3>;  ///< For (N, C, D, H, W).

/// `lp_pool` as a layer.
template <int Rank>
struct LPPool : Lambda {
    LPPool(double p, const PerAxis& kernel, const PoolLayerOptions& options = {});
};
using LPPool1d = LPPool<1>;  ///< For (N, C, L).
using LPPool2d = LPPool<2>;  ///< For (N, C, H, W).
using LPPool3d = LPPool<3>;  ///< For (N, C, D, H, W).

/// `adaptive_avg_pool` as a layer. A `size` of 1 pools globally.
template <int Rank>
struct AdaptiveAvgPool : Lambda {
    explicit AdaptiveAvgPool(const PerAxis& size);
};
using AdaptiveAvgPool1d = AdaptiveAvgPool<1>;  ///< For (N, C, L).
using AdaptiveAvgPool2d = AdaptiveAvgPool<2>;  ///< For (N, C, H, W).
using AdaptiveAvgPool3d = AdaptiveAvgPool<3>;  ///< For (N, C, D, H, W).

/// `adaptive_max_pool` as a layer. A `size` of 1 pools globally.
template <int Rank>
struct AdaptiveMaxPool : Lambda {
    explicit AdaptiveMaxPool(const PerAxis& size);
};
using AdaptiveMaxPool1d = AdaptiveMaxPool<1>;  ///< For (N, C, L).
using AdaptiveMaxPool2d = AdaptiveMaxPool<2>;  ///< For (N, C, H, W).
using AdaptiveMaxPool3d = AdaptiveMaxPool<3>;  ///< For (N, C, D, H, W).

/// `max_unpool` as a layer, for what `max_pool_with_indices` returns with the same window.
template <int Rank>
class MaxUnpool : public Module {
public:
    explicit MaxUnpool(const PerAxis& kernel, const PoolLayerOptions& options = {});

    /// The spatial lengths of the result are `size`, or else those that the windows span.
    Tensor operator()(const Tensor& x, const Tensor& indices, const Ints& size = {});
    std::string describe() const override;

private:
    PoolOptions options_;
};
using MaxUnpool1d = MaxUnpool<1>;  ///< For (N, C, L).
using MaxUnpool2d = MaxUnpool<2>;  ///< For (N, C, H, W).
using MaxUnpool3d = MaxUnpool<3>;  ///< For (N, C, D, H, W).

}  // namespace tilegrad::nn
