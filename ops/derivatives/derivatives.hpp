// Jacobians and Hessians, as in torch.autograd.functional. These functions do not change `grad()`, and an outer
// tape can differentiate their results.
#pragma once

#include "tilegrad/autograd/function.hpp"

namespace tilegrad {

/// The Jacobian of `function` with respect to each input. Each has the output's shape followed by that input's
/// shape, or is undefined if the input is not floating-point. It costs one backward pass per output element.
Tensors jacobian(const Function& function, const Tensors& inputs);

/// The Hessian of a function whose output has one element. Entry [i][j] has the shape of input i followed by that
/// of input j. All backward rules involved must be written with ops, so that they are differentiable.
std::vector<Tensors> hessian(const Function& function, const Tensors& inputs);

/// The result of `jvp`.
struct JvpResult {
    Tensor output;   ///< The function's result.
    Tensor tangent;  ///< The directional derivative, in the shape of `output`.
};

/// The Jacobian-vector product of `function` at `inputs`. `tangents` has one tensor per input, where an undefined
/// one stands for zeros. It costs two backward passes, and all backward rules involved must be written with ops.
JvpResult jvp(const Function& function, const Tensors& inputs, const Tensors& tangents);

}  // namespace tilegrad
