#pragma once

#include <functional>
#include <string>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// A computation on tensors, as the checkers, `custom_op` and the ONNX export take it.
using Function = std::function<Tensor(const Tensors&)>;

/// Gives one gradient per input, each with its input's shape. An empty handle stands for zeros.
using Backward = std::function<Tensors(const Tensor& dy, const Tensors& inputs, const Tensor& output)>;

/// A function that tapes record as one op, with `backward` as its rule. Nothing inside `forward` is recorded.
Function custom_op(std::string name, Function forward, Backward backward);

/// A forward function that adds to `saved` what its rule needs beside the inputs and the output.
using SavingFunction = std::function<Tensor(const Tensors& inputs, Tensors& saved)>;
/// As `Backward`, with the tensors that the forward function has saved.
using SavedBackward =
    std::function<Tensors(const Tensor& dy, const Tensors& inputs, const Tensor& output, const Tensors& saved)>;

/// `custom_op` that saves tensors. For a higher derivative `forward` runs again, and a tape records how it makes
/// them.
Function custom_op(std::string name, SavingFunction forward, SavedBackward backward);

}  // namespace tilegrad
