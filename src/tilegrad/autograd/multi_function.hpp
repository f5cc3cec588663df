// Functions with several outputs.
#pragma once

#include "tilegrad/autograd/function.hpp"

namespace tilegrad {

/// As `Function`, with several outputs.
using MultiFunction = std::function<Tensors(const Tensors&)>;

/// As `Backward`, with one `dy` per output: zeros for one that nothing used, an empty handle for an integer one.
using MultiBackward = std::function<Tensors(const Tensors& dy, const Tensors& inputs, const Tensors& outputs)>;

/// `custom_op` for several outputs. To save a tensor for the backward pass, make it one more output.
MultiFunction custom_op(std::string name, MultiFunction forward, MultiBackward backward);

}  // namespace tilegrad
