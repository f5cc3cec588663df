// Normalization layers as functions. Any `weight` or `bias` may be an empty handle.
#pragma once

#include <concepts>
#include <optional>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// How `batch_norm` works.
struct BatchNormOptions {
    bool training = false;  ///< Normalize by the batch's own statistics, and update the running ones.
    double momentum = 0.1;  ///< The batch's share in that update.
    double eps = 1e-5;      ///< Added to the variance.
};

/// Normalizes each channel of `x` (N, C, ...), then scales and shifts it. The other tensors have shape (C).
///
/// In training, `running_mean` and `running_var` are overwritten, or may be empty handles.
Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var, const Tensor& weight = {},
                  const Tensor& bias = {}, const BatchNormOptions& options = {});

/// Normalizes over the last axes, whose lengths are `normalized_shape`, as are those of `weight` and `bias`.
Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);

/// Divides by the root mean square over the last axes. Without `eps`, that of float32 or float64 is taken.
Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                std::optional<double> eps = std::nullopt);

/// Normalizes each of `groups` runs of channels, in each sample of `x` (N, C, ...). `weight` and `bias` are (C).
Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& weight = {}, const Tensor& bias = {},
                  double eps = 1e-5);

/// `group_norm` with one channel in each group.
Tensor instance_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {}, double eps = 1e-5);

/// `x` over its `p`-norm along `axis`, or over `eps` if that is larger.
Tensor normalize(const Tensor& x, double p = 2, std::int64_t axis = 1, double eps = 1e-12);
/// @cond
// Only here so that the compiler warns of `normalize(x, {1})`, as it does for `norm`.
template <std::integral P>
[[deprecated("the second argument of normalize is p, not the axis: write normalize(x, 2, axis), or no braces")]]
Tensor normalize(const Tensor& x, const P (&p)[1]) {
    return normalize(x, static_cast<double>(p[0]));
}
/// @endcond

/// The cosine of the angle between `a` and `b` along `axis`, which is dropped.
Tensor cosine_similarity(const Tensor& a, const Tensor& b, std::int64_t axis = 1, double eps = 1e-8);

}  // namespace tilegrad
