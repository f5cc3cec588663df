// Defining an op by its forward function and its backward rule:
//
//     const Function cube = custom_op(
//         "cube", [](const Tensors& x) { return x[0] * x[0] * x[0]; },
//         [](const Tensor& dy, const Tensors& x, const Tensor& /*y*/) { return Tensors{dy * 3 * x[0] * x[0]}; });
//     const Tensor y = cube({randn({4})});
#pragma once

#include <functional>
#include <string>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// A function from a list of tensors to one tensor. The checkers, `custom_op` and the ONNX export take this type.
using Function = std::function<Tensor(const Tensors&)>;

/// A backward rule. Given `dy`, the gradient of the output, it returns one gradient per input, in that input's
/// shape. An undefined tensor stands for zeros.
using Backward = std::function<Tensors(const Tensor& dy, const Tensors& inputs, const Tensor& output)>;

/// Makes a function that tapes record as a single op with the rule `backward`, like a `torch.autograd.Function`.
/// The ops inside `forward` are not recorded.
Function custom_op(std::string name, Function forward, Backward backward);

/// A forward function that appends to `saved` the intermediate results that its backward rule needs, like PyTorch's
/// `save_for_backward`. The inputs and the output are always saved.
using SavingFunction = std::function<Tensor(const Tensors& inputs, Tensors& saved)>;
/// A backward rule that also receives the tensors that a `SavingFunction` saved.
using SavedBackward =
    std::function<Tensors(const Tensor& dy, const Tensors& inputs, const Tensor& output, const Tensors& saved)>;

/// Makes a custom op that saves intermediate results for its backward rule. For a higher derivative, `forward` runs
/// a second time, so that the outer tape can record how the saved tensors were computed.
Function custom_op(std::string name, SavingFunction forward, SavedBackward backward);

}  // namespace tilegrad
