// Normalization layers. A `weight` starts as ones and a `bias` as zeros; without `affine` both are empty handles.
#pragma once

#include <optional>

#include "tilegrad/nn/module.hpp"
#include "tilegrad/nn/per_axis.hpp"

namespace tilegrad::nn {

struct BatchNormLayerOptions {
    double eps = 1e-5;
    double momentum = 0.1;  ///< A batch's share in the running statistics.
    bool affine = true;
    bool track_running_stats = true;  ///< If false, eval mode uses the batch's statistics too.
};

/// Normalizes each channel over the batch and `Rank` spatial axes. BatchNorm1d also takes (N, C).
template <int Rank>
class BatchNorm : public Module {
public:
    explicit BatchNorm(std::int64_t channels, const BatchNormLayerOptions& options = {});

    Tensor forward(Tensor x) override;
    std::string describe() const override;

    Tensor& weight;
    Tensor& bias;
    Tensor& running_mean;
    Tensor& running_var;
    Tensor& num_batches_tracked;

private:
    std::int64_t channels_;
    BatchNormLayerOptions options_;
};
using BatchNorm1d = BatchNorm<1>;
using BatchNorm2d = BatchNorm<2>;
using BatchNorm3d = BatchNorm<3>;

struct NormOptions {
    double eps = 1e-5;
    bool affine = true;
    bool bias = true;
};

/// Normalizes over the last axes, whose lengths are `shape`.
class LayerNorm : public Module {
public:
    explicit LayerNorm(const PerAxis& shape, const NormOptions& options = {});

    Tensor forward(Tensor x) override;
    std::string describe() const override;

    Tensor& weight;
    Tensor& bias;

private:
    Shape shape_;
    double eps_;
};

struct RMSNormOptions {
    std::optional<double> eps{};  ///< Empty: the dtype's own.
    bool affine = true;
};

/// Divides by the root mean square over the last axes, whose lengths are `shape`.
class RMSNorm : public Module {
public:
    explicit RMSNorm(const PerAxis& shape, const RMSNormOptions& options = {});

    Tensor forward(Tensor x) override;
    std::string describe() const override;

    Tensor& weight;

private:
    Shape shape_;
    std::optional<double> eps_;
};

/// Normalizes each of `groups` runs of channels, in each sample.
class GroupNorm : public Module {
public:
    GroupNorm(std::int64_t groups, std::int64_t channels, const NormOptions& options = {});

    Tensor forward(Tensor x) override;
    std::string describe() const override;

    Tensor& weight;
    Tensor& bias;

private:
    std::int64_t groups_;
    std::int64_t channels_;
    double eps_;
};

struct InstanceNormOptions {
    double eps = 1e-5;
    bool affine = false;
};

/// Normalizes each channel of each sample, at any rank. It keeps no running statistics.
class InstanceNorm : public GroupNorm {
public:
    explicit InstanceNorm(std::int64_t channels, const InstanceNormOptions& options = {})
        : GroupNorm(channels, channels, {options.eps, options.affine}) {}
};

}  // namespace tilegrad::nn
