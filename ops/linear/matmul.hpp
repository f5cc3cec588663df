#pragma once

#include <string_view>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// The matrix product, by NumPy's rules: leading axes broadcast, and a vector counts as a row or a column.
Tensor matmul(const Tensor& a, const Tensor& b);

/// Computes x weight^T + bias, for `x` (..., in), `weight` (out, in) and an optional `bias` (out).
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

/// The outer product of two vectors.
Tensor outer(const Tensor& a, const Tensor& b);

/// Einstein summation, as in `einsum("bij,bkj->bik", {a, b})`. A letter that is missing from the output is summed
/// over, and `...` stands for axes that broadcast. Without `->`, the output has the letters that occur once, in
/// alphabetical order. With more than two operands, the pair with the smallest product is contracted first.
Tensor einsum(std::string_view equation, const Tensors& operands);

/// The `p`-norm distance between each row of `a` (..., P, M) and each row of `b` (..., R, M), as (..., P, R). The
/// gradient is 0 where two rows are equal. Unless p is 2, it stores all P * R * M differences.
Tensor cdist(const Tensor& a, const Tensor& b, double p = 2);

}  // namespace tilegrad
