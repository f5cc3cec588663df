// Trading time for memory: a block's inner tensors are dropped after the forward pass, and made again for the
// backward pass. The second run draws the same random numbers, and leaves running statistics alone.
#pragma once

#include "tilegrad/autograd/function.hpp"
#include "tilegrad/nn/module.hpp"

namespace tilegrad::nn {

/// `block(x)`, of which a tape keeps only `x`. The block must live, and stay in its mode, until the backward pass.
Tensor recompute(Module& block, const Tensor& x);

/// `function(inputs)`, of which a tape keeps only the inputs. `parameters` lists every other tensor that the
/// function uses and that needs a gradient; one that is left out is an error.
Tensor recompute(Function function, const Tensors& inputs, const Tensors& parameters = {});

/// Whether this thread is in a block's second run. A module that changes its buffers should then not do so again.
bool is_recomputing();

}  // namespace tilegrad::nn
