#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// The matrix product, by NumPy's rules: leading axes broadcast, and a vector counts as a row or a column.
Tensor matmul(const Tensor& a, const Tensor& b);

/// `x` (..., in) times the transpose of `weight` (out, in), plus `bias` (out) if there is one.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

}  // namespace tilegrad
