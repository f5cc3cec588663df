// Linear algebra, as in torch.linalg. Each function takes matrices in the last two axes, and the others broadcast.
// Eigen factorizes them on the host, in float64; large triangles also take products in their own dtype. NaN or
// infinity in a matrix that is to be factorized is an error.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::linalg {

/// The lower triangular L with `a` = L L^T, or its transpose if `upper`. `a` must be positive definite.
///
/// Like `eigh`, it works on (a + a^T) / 2, and refuses a matrix that differs from that by 1% of its largest
/// element.
Tensor cholesky(const Tensor& a, bool upper = false);

/// The X with `a` X = `b`. As in PyTorch, a `b` with the shape of `a` but for the last axis holds vectors.
Tensor solve(const Tensor& a, const Tensor& b);
/// The inverse.
Tensor inv(const Tensor& a);

/// The arguments of PyTorch's `solve_triangular`.
struct TriangularOptions {
    bool upper = false;          ///< Which triangle is read.
    bool left = true;            ///< Otherwise the equation is X a = b.
    bool unitriangular = false;  ///< The diagonal is not read, and counts as ones.
};
/// `solve` for a triangular `a` and matrices `b`.
Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options);

/// What `slogdet` gives.
struct LogDeterminant {
    Tensor sign;       ///< -1, 0 or 1.
    Tensor logabsdet;  ///< The logarithm of the magnitude.
};
/// The determinant, in a form that does not overflow.
LogDeterminant slogdet(const Tensor& a);

/// What `qr` gives for matrices (M, N), where K is the smaller of the two.
struct QR {
    Tensor q;  ///< (M, K), with orthonormal columns.
    Tensor r;  ///< (K, N), upper triangular.
};
/// The reduced QR decomposition, with LAPACK's signs. Its gradient needs the first K columns to be independent.
QR qr(const Tensor& a);

/// What `eigh` gives.
struct Eigensystem {
    Tensor eigenvalues;   ///< In ascending order.
    Tensor eigenvectors;  ///< As columns. The largest element of each is positive.
};
/// The eigenvalues and eigenvectors of symmetric matrices. The vectors have a gradient only where the values
/// differ.
Eigensystem eigh(const Tensor& a);

/// What `svd` gives: the input is u diag(s) vh.
struct SVD {
    Tensor u;   ///< The left vectors, as columns.
    Tensor s;   ///< The singular values, in descending order.
    Tensor vh;  ///< The right vectors, as rows.
};
/// The singular value decomposition. With `full_matrices`, `u` and `vh` are square. The vectors have a gradient
/// only where the values differ.
SVD svd(const Tensor& a, bool full_matrices = true);

}  // namespace tilegrad::linalg
