// Limiting gradients before a step. Parameters without a gradient are passed over.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::optim {

/// Scales the gradients so that the `p`-norm of all of them together is at most `max_norm`. Returns the norm
/// before that, as a 0-D tensor. A gradient that is infinite or NaN leaves NaN behind.
Tensor clip_grad_norm(const Tensors& parameters, double max_norm, double p = 2);

/// Clamps each element of the gradients to [-limit, limit].
void clip_grad_value(const Tensors& parameters, double limit);

}  // namespace tilegrad::optim
