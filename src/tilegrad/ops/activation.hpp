#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// max(x, 0). A temporary's memory becomes the result's.
Tensor relu(const Tensor& x);
Tensor relu(Tensor&& x);

/// The hyperbolic tangent.
Tensor tanh(const Tensor& x);

}  // namespace tilegrad
