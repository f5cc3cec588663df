// Activation checkpointing, as in torch.utils.checkpoint. To save memory, a block's intermediate results are freed
// after the forward pass, and recomputed in the backward pass. The second run uses the same random numbers, and
// does not update running statistics.
#pragma once

#include "tilegrad/autograd/function.hpp"
#include "tilegrad/nn/module.hpp"

namespace tilegrad::nn {

/// Computes `block(x)`, but the tape saves only `x`. Until the backward pass, the block must stay alive and keep
/// its training mode.
Tensor recompute(Module& block, const Tensor& x);

/// Computes `function(inputs)`, but the tape saves only the inputs. `parameters` must list every other tensor that
/// the function uses and that needs a gradient. Omitting one is an error.
Tensor recompute(Function function, const Tensors& inputs, const Tensors& parameters = {});

/// Whether this thread is recomputing a block for a backward pass. A module that updates its buffers should skip
/// the update while this is true.
bool is_recomputing();

}  // namespace tilegrad::nn
