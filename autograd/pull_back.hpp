#pragma once

#include "tilegrad/autograd/tape.hpp"

namespace tilegrad::detail {

/// `Tape::gradient` for several outputs at once. An output whose `dy` is an undefined tensor is left out, and the
/// result is zeros if no output depends on an input.
Tensors pull_back(Tape& tape, const Tensors& outputs, const Tensors& dy, const Tensors& inputs);

}  // namespace tilegrad::detail
