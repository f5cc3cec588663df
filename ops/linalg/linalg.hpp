// Linear algebra, as in torch.linalg. The last two axes hold the matrices, and any leading axes are batch axes that
// broadcast. Factorizations run on the CPU in float64, with Eigen; large triangular problems also use matrix
// products in the input's dtype. Factorizing a matrix that contains NaN or infinity is an error.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::linalg {

/// The Cholesky factor: the lower triangular L with a = L L^T, or its transpose if `upper` is set. `a` must be
/// positive definite.
///
/// Like `eigh`, it factorizes the symmetric part (a + a^T) / 2, and throws if `a` differs from that by more than 1%
/// of its largest element.
Tensor cholesky(const Tensor& a, bool upper = false);

/// Solves a X = b for X. As in PyTorch, if the shape of `b` is that of `a` without its last axis, `b` is treated as
/// a batch of vectors.
Tensor solve(const Tensor& a, const Tensor& b);
/// The matrix inverse.
Tensor inv(const Tensor& a);

/// The arguments of PyTorch's `solve_triangular`.
struct TriangularOptions {
    bool upper = false;          ///< Reads the upper triangle of `a` instead of the lower.
    bool left = true;            ///< If true, solves a X = b, and otherwise X a = b.
    bool unitriangular = false;  ///< Assumes that the diagonal is all ones, and does not read it.
};
/// Solves a linear system with a triangular matrix `a`. `b` must hold matrices, not vectors.
Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options);

/// The result of `slogdet`.
struct LogDeterminant {
    Tensor sign;       ///< The sign of the determinant: -1, 0 or 1.
    Tensor logabsdet;  ///< The logarithm of the determinant's absolute value.
};
/// The determinant as a sign and a logarithm, which does not overflow.
LogDeterminant slogdet(const Tensor& a);

/// The result of `qr` for matrices (M, N), where K = min(M, N).
struct QR {
    Tensor q;  ///< (M, K), with orthonormal columns.
    Tensor r;  ///< (K, N), upper triangular.
};
/// The reduced QR decomposition, with LAPACK's sign convention. It is differentiable only if the first K columns
/// are linearly independent.
QR qr(const Tensor& a);

/// The result of `eigh`.
struct Eigensystem {
    Tensor eigenvalues;   ///< The eigenvalues, in ascending order.
    Tensor eigenvectors;  ///< The eigenvectors, as columns. The sign of each makes its largest element positive.
};
/// The eigenvalues and eigenvectors of symmetric matrices. The eigenvectors are differentiable only if the
/// eigenvalues are distinct.
Eigensystem eigh(const Tensor& a);

/// The result of `svd`, such that the input equals u diag(s) vh.
struct SVD {
    Tensor u;   ///< The left singular vectors, as columns.
    Tensor s;   ///< The singular values, in descending order.
    Tensor vh;  ///< The right singular vectors, as rows.
};
/// The singular value decomposition. With `full_matrices`, `u` and `vh` are square. The singular vectors are
/// differentiable only if the singular values are distinct.
SVD svd(const Tensor& a, bool full_matrices = true);

}  // namespace tilegrad::linalg
