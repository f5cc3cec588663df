// Functions with several outputs.
#pragma once

#include "tilegrad/autograd/function.hpp"

namespace tilegrad {

/// As `Function`, with several outputs.
using MultiFunction = std::function<Tensors(const Tensors&)>;

/// As `Backward`, with one `dy` per output: zeros for one that nothing used, an empty handle for an integer one.
using MultiBackward = std::function<Tensors(const Tensors& dy, const Tensors& inputs, const Tensors& outputs)>;

/// `custom_op` for several outputs.
MultiFunction custom_op(std::string name, MultiFunction forward, MultiBackward backward);

/// As `SavingFunction`, with several outputs.
using SavingMultiFunction = std::function<Tensors(const Tensors& inputs, Tensors& saved)>;
/// As `MultiBackward`, with the tensors that the forward function has saved.
using SavedMultiBackward =
    std::function<Tensors(const Tensors& dy, const Tensors& inputs, const Tensors& outputs, const Tensors& saved)>;

/// `custom_op` for several outputs, that saves tensors.
MultiFunction custom_op(std::string name, SavingMultiFunction forward, SavedMultiBackward backward);

}  // namespace tilegrad
