// Pooling layers over `Rank` spatial axes. Their defaults are PyTorch's, where those of `avg_pool` are ONNX's.
#pragma once

#include <optional>

#include "tilegrad/nn/lambda.hpp"
#include "tilegrad/nn/per_axis.hpp"
#include "tilegrad/ops/pool/pool.hpp"

namespace tilegrad::nn {

/// The window of a max or Lp pooling layer.
struct PoolLayerOptions {
    PerAxis stride{};  ///< Empty: the kernel.
    PerAxis padding{};
    PerAxis dilation{};
    bool ceil_mode = false;
    AutoPad auto_pad = AutoPad::NotSet;
};

struct AvgPoolLayerOptions {
    PerAxis stride{};  ///< Empty: the kernel.
    PerAxis padding{};
    bool ceil_mode = false;
    bool count_include_pad = true;
    std::optional<std::int64_t> divisor_override{};
    AutoPad auto_pad = AutoPad::NotSet;
};

/// `max_pool` as a layer.
template <int Rank>
struct MaxPool : Lambda {
    explicit MaxPool(const PerAxis& kernel, const PoolLayerOptions& options = {});
};
using MaxPool1d = MaxPool<1>;
using MaxPool2d = MaxPool<2>;
using MaxPool3d = MaxPool<3>;

/// `avg_pool` as a layer.
template <int Rank>
struct AvgPool : Lambda {
    explicit AvgPool(const PerAxis& kernel, const AvgPoolLayerOptions& options = {});
};
using AvgPool1d = AvgPool<1>;
using AvgPool2d = AvgPool<2>;
using AvgPool3d = AvgPool<3>;

/// `lp_pool` as a layer.
template <int Rank>
struct LPPool : Lambda {
    LPPool(double p, const PerAxis& kernel, const PoolLayerOptions& options = {});
};
using LPPool1d = LPPool<1>;
using LPPool2d = LPPool<2>;
using LPPool3d = LPPool<3>;

/// `adaptive_avg_pool` as a layer. A `size` of 1 pools globally.
template <int Rank>
struct AdaptiveAvgPool : Lambda {
    explicit AdaptiveAvgPool(const PerAxis& size);
};
using AdaptiveAvgPool1d = AdaptiveAvgPool<1>;
using AdaptiveAvgPool2d = AdaptiveAvgPool<2>;
using AdaptiveAvgPool3d = AdaptiveAvgPool<3>;

/// `adaptive_max_pool` as a layer. A `size` of 1 pools globally.
template <int Rank>
struct AdaptiveMaxPool : Lambda {
    explicit AdaptiveMaxPool(const PerAxis& size);
};
using AdaptiveMaxPool1d = AdaptiveMaxPool<1>;
using AdaptiveMaxPool2d = AdaptiveMaxPool<2>;
using AdaptiveMaxPool3d = AdaptiveMaxPool<3>;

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
using MaxUnpool1d = MaxUnpool<1>;
using MaxUnpool2d = MaxUnpool<2>;
using MaxUnpool3d = MaxUnpool<3>;

}  // namespace tilegrad::nn
