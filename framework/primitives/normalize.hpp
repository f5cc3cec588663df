#pragma once

#include <cstdint>
#include <string_view>

namespace tilegrad::detail {

/// Which elements of an (N, C, ...) tensor share a mean and a variance.
struct ChannelNorm {
    std::string_view name;
    bool per_sample = false;
    std::int64_t group_size = 1;  ///< In channels.
    /// If true, the statistics are computed from the input. If false, the running ones are used.
    bool measures = true;
    double momentum = 0;
    double eps = 0;
};

namespace primitive {

/// Batch or group normalization of an x that is not empty. Parameters have shape (C), and may be undefined tensors.
/// They and the results have the compute dtype of x, and y and dx have its layout.
///
/// The statistics are (2, sets, C) in float64: each channel's mean, and one over its standard deviation.
struct Normalize {
    /// Each enumerator lists its inputs, then a semicolon, then its outputs.
    enum class Pass {
        /// x, weight, bias, running mean, running variance; y, statistics. With `measures`, the running statistics
        /// are also outputs, after those.
        Forward,
        /// x, weight, statistics, dy; dx or an undefined tensor, the gradients (sets, C) of the weight and the
        /// bias.
        Gradient,
    };

    Pass pass;
    ChannelNorm norm;
};

}  // namespace primitive
}  // namespace tilegrad::detail
