#pragma once

#include "tilegrad/autograd/op.hpp"

namespace tilegrad::detail {

/// The rule of a fused op whose own kernels have no derivative, or cannot run here. `composed` gives the op's
/// outputs from its saved inputs by way of other ops.
void differentiate_composed(BackwardStep& step, const std::function<Tensors(const Tensors&)>& composed);

}  // namespace tilegrad::detail
