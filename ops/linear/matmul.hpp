#pragma once

#include <string_view>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// The matrix product, by NumPy's rules: leading axes broadcast, and a vector counts as a row or a column.
Tensor matmul(const Tensor& a, const Tensor& b);

/// `x` (..., in) times the transpose of `weight` (out, in), plus `bias` (out) if there is one.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

/// The matrix of the products of each element of the vector `a` with each of the vector `b`.
Tensor outer(const Tensor& a, const Tensor& b);

/// Products and sums in Einstein's notation, as in `einsum("bij,bkj->bik", {a, b})`. A letter that the output lacks
/// is summed over, `...` stands for axes that broadcast, and without `->` the output has the letters that come
/// once, in alphabetical order. Of more than two operands, the pair with the smallest product goes first.
Tensor einsum(std::string_view equation, const Tensors& operands);

/// The `p`-norm distance from each row of `a` (..., P, M) to each row of `b` (..., R, M), as (..., P, R). Where two
/// rows are equal the gradient is 0. Only p = 2 does without holding all P * R * M differences.
Tensor cdist(const Tensor& a, const Tensor& b, double p = 2);

}  // namespace tilegrad
