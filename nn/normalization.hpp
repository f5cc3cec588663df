// Normalization layers. A `weight` starts as ones and a `bias` as zeros; without `affine` both are empty handles.
#pragma once

#include <optional>

#include "tilegrad/nn/module.hpp"
#include "tilegrad/nn/per_axis.hpp"

namespace tilegrad::nn {

/// How a BatchNorm works.
struct BatchNormLayerOptions {
    double eps = 1e-5;                ///< Added to the variance.
    double momentum = 0.1;            ///< A batch's share in the running statistics.
    bool affine = true;               ///< Whether a weight and a bias are learned.
    bool track_running_stats = true;  ///< If false, eval mode uses the batch's statistics too.
    DType dtype = DType::Float32;     ///< Of the parameters.
};

/// Normalizes each channel over the batch and `Rank` spatial axes. BatchNorm1d also takes (N, C).
template <int Rank>
class BatchNorm : public Module {
public:
    TILEGRAD_ASSIGNABLE(BatchNorm);
    explicit BatchNorm(std::int64_t channels, const BatchNormLayerOptions& options = {});

    Tensor forward(Tensor x) override;
    std::string describe() const override;

    Tensor& weight;               ///< (channels), or an empty handle.
    Tensor& bias;                 ///< (channels), or an empty handle.
    Tensor& running_mean;         ///< (channels), or an empty handle without `track_running_stats`.
    Tensor& running_var;          ///< Likewise.
    Tensor& num_batches_tracked;  ///< How often the running statistics were updated.

private:
    std::int64_t channels_;
    BatchNormLayerOptions options_;
};
using BatchNorm1d = BatchNorm<1>;  ///< For (N, C, L).
using BatchNorm2d = BatchNorm<2>;  ///< For (N, C, H, W).
using BatchNorm3d = BatchNorm<3>;  ///< For (N, C, D, H, W).

/// How a LayerNorm or a GroupNorm works.
struct NormOptions {
    double eps = 1e-5;             ///< Added to the variance.
    bool affine = true;            ///< Whether a weight and a bias are learned.
    bool bias = true;              ///< If false, there is only the weight.
    DType dtype = DType::Float32;  ///< Of the parameters.
};

/// Normalizes over the last axes, whose lengths are `shape`.
class LayerNorm : public Module {
public:
    TILEGRAD_ASSIGNABLE(LayerNorm);
    explicit LayerNorm(const PerAxis& shape, const NormOptions& options = {});

    Tensor forward(Tensor x) override;
    std::string describe() const override;

    Tensor& weight;  ///< In `shape`, or an empty handle.
    Tensor& bias;    ///< In `shape`, or an empty handle.

private:
    Shape shape_;
    double eps_;
};

/// How an RMSNorm works.
struct RMSNormOptions {
    std::optional<double> eps{};   ///< Empty: the dtype's own.
    bool affine = true;            ///< Whether a weight is learned.
    DType dtype = DType::Float32;  ///< Of the parameters.
};

/// Divides by the root mean square over the last axes, whose lengths are `shape`.
class RMSNorm : public Module {
public:
    TILEGRAD_ASSIGNABLE(RMSNorm);
    explicit RMSNorm(const PerAxis& shape, const RMSNormOptions& options = {});

    Tensor forward(Tensor x) override;
    std::string describe() const override;

    Tensor& weight;  ///< In `shape`, or an empty handle.

private:
    Shape shape_;
    std::optional<double> eps_;
};

/// Normalizes each of `groups` runs of channels, in each sample.
class GroupNorm : public Module {
public:
    TILEGRAD_ASSIGNABLE(GroupNorm);
    GroupNorm(std::int64_t groups, std::int64_t channels, const NormOptions& options = {});

    Tensor forward(Tensor x) override;
    std::string describe() const override;

    Tensor& weight;  ///< (channels), or an empty handle.
    Tensor& bias;    ///< (channels), or an empty handle.

private:
    std::int64_t groups_;
    std::int64_t channels_;
    double eps_;
};

/// How an InstanceNorm works.
struct InstanceNormOptions {
    double eps = 1e-5;             ///< Added to the variance.
    bool affine = false;           ///< Whether a weight and a bias are learned.
    DType dtype = DType::Float32;  ///< Of the parameters.
};

/// Normalizes each channel of each sample, at any rank. It keeps no running statistics.
class InstanceNorm : public GroupNorm {
public:
    TILEGRAD_ASSIGNABLE(InstanceNorm);
    explicit InstanceNorm(std::int64_t channels, const InstanceNormOptions& options = {})
        : GroupNorm(channels, channels, {options.eps, options.affine, true, options.dtype}) {}
};

}  // namespace tilegrad::nn
