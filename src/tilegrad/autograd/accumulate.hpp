#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

/// Points `total` at its sum with `part`, which has its shape and dtype. A sole owner keeps its memory.
void accumulate(Tensor& total, const Tensor& part);

}  // namespace tilegrad::detail
