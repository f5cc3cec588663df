// Functions with several outputs.
#pragma once

#include "tilegrad/autograd/function.hpp"

namespace tilegrad {

/// A function from a list of tensors to a list of tensors.
using MultiFunction = std::function<Tensors(const Tensors&)>;

/// The backward rule of an op with several outputs. `dy` has one gradient per output: zeros for an unused output,
/// and an undefined tensor for an integer one.
using MultiBackward = std::function<Tensors(const Tensors& dy, const Tensors& inputs, const Tensors& outputs)>;

/// Makes a custom op with several outputs.
MultiFunction custom_op(std::string name, MultiFunction forward, MultiBackward backward);

/// A forward function with several outputs that appends intermediate results to `saved`.
using SavingMultiFunction = std::function<Tensors(const Tensors& inputs, Tensors& saved)>;
/// A backward rule that also receives the tensors that a `SavingMultiFunction` saved.
using SavedMultiBackward =
    std::function<Tensors(const Tensors& dy, const Tensors& inputs, const Tensors& outputs, const Tensors& saved)>;

/// Makes a custom op that has several outputs and saves intermediate results for its backward rule.
MultiFunction custom_op(std::string name, SavingMultiFunction forward, SavedMultiBackward backward);

}  // namespace tilegrad
