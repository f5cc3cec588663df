// Eigen's factorizations, as kernels over a batch. Eigen is slow to compile, so it stays behind this header.
#pragma once

#include <string_view>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

/// Inputs; outputs. A vector of values is a row.
enum class Factorization {
    Cholesky,     ///< a, of which the lower triangle is read; L.
    Solve,        ///< a, b; x.
    SolveLower,   ///< Likewise, from the lower triangle of a.
    SolveUpper,   ///< The same for an upper triangle.
    Determinant,  ///< a; its sign, the logarithm of its magnitude.
    Qr,           ///< a; q with any number of columns, r.
    Eigh,         ///< a; values, vectors.
    Svd,          ///< a; u, s, vh.
};

/// All operands are float32 or float64 (batch, rows, columns), with any strides.
void factorize(std::string_view op, Factorization kind, const Tensors& inputs, const Tensors& outputs);

}  // namespace tilegrad::detail
