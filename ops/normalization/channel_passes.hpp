// The fused forward and backward passes of batch and group normalization.
#pragma once

#include <string_view>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

/// Which elements of an (N, C, ...) tensor share a mean and a variance.
struct ChannelNorm {
    std::string_view name;
    bool per_sample = false;
    std::int64_t group_size = 1;  ///< In channels.
    bool measures = true;         ///< False: the running statistics are used, and are not the input's.
    double momentum = 0;
    double eps = 0;
};

/// Tensors of shape (C). Each may be an empty handle.
struct ChannelParameters {
    Tensor weight;
    Tensor bias;
    Tensor running_mean;
    Tensor running_var;
};

struct NormalizedChannels {
    Tensor y;
    Tensor statistics;  ///< (2, sets, C) in float64: each channel's mean, and one over its standard deviation.
};

/// Normalizes `x`. If it measures, it moves the running statistics too.
NormalizedChannels normalize_channels(const ChannelNorm& norm, const Tensor& x,
                                      const ChannelParameters& parameters);

struct ChannelGradients {
    Tensor x;  ///< An empty handle unless it was asked for.
    Tensor weight;
    Tensor bias;
};

/// The gradients for an `x` that is not empty.
ChannelGradients channel_gradients(const ChannelNorm& norm, const Tensor& x, const Tensor& weight,
                                   const Tensor& statistics, const Tensor& dy, bool for_input);

}  // namespace tilegrad::detail
