// Normalization layers. `weight` starts as ones and `bias` as zeros. If the option `affine` is false, both are
// undefined.
#pragma once

#include <optional>

#include "tilegrad/nn/module.hpp"
#include "tilegrad/nn/per_axis.hpp"

namespace tilegrad::nn {

/// Options for a `BatchNorm`.
struct BatchNormLayerOptions {
    double eps = 1e-5;                ///< Added to the variance for numerical stability.
    double momentum = 0.1;            ///< The weight of the current batch in the running statistics.
    bool affine = true;               ///< Whether the layer learns a scale (`weight`) and a shift (`bias`).
    bool track_running_stats = true;  ///< If false, eval mode uses the batch's statistics too.
    DType dtype = DType::Float32;     ///< The dtype of the parameters.
};

/// Normalizes each channel over the batch and `Rank` spatial axes. BatchNorm1d also takes (N, C).
template <int Rank>
class BatchNorm : public Module {
public:
    TILEGRAD_ASSIGNABLE(BatchNorm);
    explicit BatchNorm(std::int64_t channels, const BatchNormLayerOptions& options = {});

    Tensor forward(Tensor x) override;
    std::string describe() const override;

    Tensor& weight;               ///< Shape (channels), or undefined if the options turn it off.
    Tensor& bias;                 ///< Shape (channels), or undefined if the options turn it off.
    Tensor& running_mean;         ///< Shape (channels), or undefined without `track_running_stats`.
    Tensor& running_var;          ///< Shape (channels), or undefined without `track_running_stats`.
    Tensor& num_batches_tracked;  ///< How often the running statistics were updated.

private:
    std::int64_t channels_;
    BatchNormLayerOptions options_;
};
using BatchNorm1d = BatchNorm<1>;  ///< Takes input of shape (N, C, L).
using BatchNorm2d = BatchNorm<2>;  ///< Takes input of shape (N, C, H, W).
using BatchNorm3d = BatchNorm<3>;  ///< Takes input of shape (N, C, D, H, W).

/// Options for a `LayerNorm` or a `GroupNorm`.
struct NormOptions {
    double eps = 1e-5;  ///< Added to the variance for numerical stability.
    /// Whether the layer learns a scale and a shift. PyTorch's LayerNorm calls it `elementwise_affine`.
    bool affine = true;
    bool bias = true;              ///< If false, the layer learns only the scale.
    DType dtype = DType::Float32;  ///< The dtype of the parameters.
};

/// Normalizes over the last axes of the input, which must have `shape` (PyTorch's `normalized_shape`).
class LayerNorm : public Module {
public:
    TILEGRAD_ASSIGNABLE(LayerNorm);
    explicit LayerNorm(const PerAxis& shape, const NormOptions& options = {});

    Tensor forward(Tensor x) override;
    std::string describe() const override;

    Tensor& weight;  ///< Has the normalized shape, or is undefined if the options turn it off.
    Tensor& bias;    ///< Has the normalized shape, or is undefined if the options turn it off.

private:
    Shape shape_;
    double eps_;
};

/// Options for an `RMSNorm`.
struct RMSNormOptions {
    std::optional<double> eps{};   ///< Defaults to the machine epsilon, as in `rms_norm`.
    bool affine = true;            ///< Whether the layer learns a scale: PyTorch's `elementwise_affine`.
    DType dtype = DType::Float32;  ///< The dtype of the parameters.
};

/// Divides by the root mean square over the last axes of the input, which must have `shape`.
class RMSNorm : public Module {
public:
    TILEGRAD_ASSIGNABLE(RMSNorm);
    explicit RMSNorm(const PerAxis& shape, const RMSNormOptions& options = {});

    Tensor forward(Tensor x) override;
    std::string describe() const override;

    Tensor& weight;  ///< Has the normalized shape, or is undefined if the options turn it off.

private:
    Shape shape_;
    std::optional<double> eps_;
};

/// Splits the channels of an (N, C, ...) input into `groups` groups, and normalizes each group of each sample.
class GroupNorm : public Module {
public:
    TILEGRAD_ASSIGNABLE(GroupNorm);
    GroupNorm(std::int64_t groups, std::int64_t channels, const NormOptions& options = {});

    Tensor forward(Tensor x) override;
    std::string describe() const override;

    Tensor& weight;  ///< Shape (channels), or undefined if the options turn it off.
    Tensor& bias;    ///< Shape (channels), or undefined if the options turn it off.

private:
    std::int64_t groups_;
    std::int64_t channels_;
    double eps_;
};

/// Options for an `InstanceNorm`.
struct InstanceNormOptions {
    double eps = 1e-5;             ///< Added to the variance for numerical stability.
    bool affine = false;           ///< Whether the layer learns a scale (`weight`) and a shift (`bias`).
    DType dtype = DType::Float32;  ///< The dtype of the parameters.
};

/// Normalizes each channel of each sample: PyTorch's InstanceNorm1d to InstanceNorm3d. It keeps no running
/// statistics.
class InstanceNorm : public GroupNorm {
public:
    TILEGRAD_ASSIGNABLE(InstanceNorm);
    explicit InstanceNorm(std::int64_t channels, const InstanceNormOptions& options = {})
        : GroupNorm(channels, channels, {options.eps, options.affine, true, options.dtype}) {}
};

}  // namespace tilegrad::nn
