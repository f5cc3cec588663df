// Whole derivatives of a function. They leave `grad()` alone, and an outer tape records them like any op.
#pragma once

#include "tilegrad/autograd/function.hpp"

namespace tilegrad {

/// For each input, the derivative of every output element by every one of its own: the output's axes, then the
/// input's. An input that is not floating gets an empty handle. It takes one backward pass per output element.
Tensors jacobian(const Function& function, const Tensors& inputs);

/// The second derivatives of a function whose output has one element. Block [i][j] has the axes of input i, then
/// those of input j. The backward rules must be written with ops.
std::vector<Tensors> hessian(const Function& function, const Tensors& inputs);

/// A function's output, and its derivative along a direction.
struct JvpResult {
    Tensor output;   ///< The function's result.
    Tensor tangent;  ///< In the shape of `output`.
};

/// The Jacobian times `tangents`, which has one tensor per input; an empty handle stands for zeros. It takes two
/// backward passes, and the rules must be written with ops.
JvpResult jvp(const Function& function, const Tensors& inputs, const Tensors& tangents);

}  // namespace tilegrad
