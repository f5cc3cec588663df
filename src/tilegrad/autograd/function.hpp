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

}  // namespace tilegrad
