#pragma once

#include "tilegrad/autograd/autocast.hpp"
#include "tilegrad/autograd/op.hpp"

namespace tilegrad::detail {

/// `run_op` for an op whose operands an Autocast rounds.
template <class Op, class... Inputs>
Tensor run_product(Op op, const Inputs&... inputs) {
    return autocast_dtype() ? run_op(std::move(op), autocast_narrow(inputs)...) : run_op(std::move(op), inputs...);
}

}  // namespace tilegrad::detail
