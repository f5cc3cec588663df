#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// Joins tensors along `axis`, in their promoted dtype. All other lengths must agree.
Tensor concat(const Tensors& parts, std::int64_t axis = 0);

}  // namespace tilegrad
