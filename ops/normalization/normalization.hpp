// The normalization layers as functions. `weight` and `bias` are optional: pass `{}` to leave one out.
#pragma once

#include <concepts>
#include <optional>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// Options for `batch_norm`.
struct BatchNormOptions {
    bool training = false;  ///< Normalize by the batch's own statistics, and update the running ones.
    double momentum = 0.1;  ///< The weight of the current batch in the running statistics.
    double eps = 1e-5;      ///< Added to the variance for numerical stability.
};

/// Normalizes each channel of `x` (N, C, ...), then scales and shifts it. The other tensors have shape (C).
///
/// In training, `running_mean` and `running_var` are updated in place, and may be left undefined.
Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var, const Tensor& weight = {},
                  const Tensor& bias = {}, const BatchNormOptions& options = {});

/// Normalizes over the last axes of `x`, which must have `normalized_shape`. `weight` and `bias` have that shape
/// too.
Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);

/// Divides `x` by its root mean square over the last axes, which must have `normalized_shape`. `eps` defaults to
/// the machine epsilon of float64 for float64 inputs, and otherwise to that of float32.
Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                std::optional<double> eps = std::nullopt);

/// Splits the channels of `x` (N, C, ...) into `groups` groups, and normalizes each group of each sample. `weight`
/// and `bias` have shape (C).
Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& weight = {}, const Tensor& bias = {},
                  double eps = 1e-5);

/// `group_norm` with one channel in each group.
Tensor instance_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {}, double eps = 1e-5);

/// Divides `x` by its `p`-norm along `axis`, or by `eps` if that is larger.
Tensor normalize(const Tensor& x, double p = 2, std::int64_t axis = 1, double eps = 1e-12);
/// @cond
// Only here so that the compiler warns of `normalize(x, {1})`, as it does for `norm`.
template <std::integral P>
[[deprecated("the second argument of normalize is p, not the axis: write normalize(x, 2, axis), or no braces")]]
Tensor normalize(const Tensor& x, const P (&p)[1]) {
    return normalize(x, static_cast<double>(p[0]));
}
/// @endcond

/// The cosine similarity of `a` and `b` along `axis`, which is removed from the result.
Tensor cosine_similarity(const Tensor& a, const Tensor& b, std::int64_t axis = 1, double eps = 1e-8);

}  // namespace tilegrad
