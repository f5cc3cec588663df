// Gradient clipping, for use before an optimizer's step. Parameters without a gradient are skipped.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::optim {

/// Scales the gradients so that their combined `p`-norm is at most `max_norm`: PyTorch's `clip_grad_norm_`. Returns
/// the norm before clipping, as a 0-D tensor. If a gradient is infinite or NaN, the clipped gradients contain NaN.
Tensor clip_grad_norm(const Tensors& parameters, double max_norm, double p = 2);

/// Clamps each element of the gradients to [-limit, limit].
void clip_grad_value(const Tensors& parameters, double limit);

}  // namespace tilegrad::optim
