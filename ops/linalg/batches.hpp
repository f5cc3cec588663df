// What the ops of this folder share. Inside them, matrices are (batch, rows, columns).
#pragma once

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/strong_zeros.hpp"
#include "tilegrad/ops/linalg/factorize.hpp"
#include "tilegrad/ops/linalg/linalg.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"

namespace tilegrad::detail {

/// The leading axes of an op's matrices, and the dtype of its results.
class MatrixBatch {
public:
    MatrixBatch(std::string_view op, const Tensor& a, bool is_square, const Tensor& b = {})
        : op_(op), dtype_(floating_dtype(b.defined() ? promote(a.dtype(), b.dtype()) : a.dtype())) {
        require(a.rank() >= 2 && (!is_square || a.size(-1) == a.size(-2)), op,
                "got shape {}; expected (..., {}, N)", a.shape(), is_square ? "N" : "M");
        axes_ = leading_axes(a);
        if (!b.defined()) return;
        require(b.rank() >= 2 && b.size(-2) == a.size(-1), op,
                "got shapes {} and {}; expected (..., N, N) and (..., N, K)", a.shape(), b.shape());
        axes_ = broadcast_shapes(op, axes_, leading_axes(b));
    }

    DType dtype() const { return dtype_; }

    /// `x` as (batch, rows, columns).
    Tensor joined(const Tensor& x, DType dtype = DType::Float64) const {
        Shape shape = axes_;
        shape.insert(shape.end(), x.shape().end() - 2, x.shape().end());
        return x.to(dtype).broadcast_to(shape).reshape({element_count(op_, axes_), x.size(-2), x.size(-1)});
    }
    /// The same, for a matrix that is to be factorized.
    Tensor finite(const Tensor& a, DType dtype = DType::Float64) const {
        require_everywhere(isfinite(a.detach()), op_, "a matrix holds NaN or infinity");
        return joined(a, dtype);
    }
    /// The same, for (a + a^T) / 2.
    Tensor symmetric(const Tensor& a, DType dtype = DType::Float64) const {
        const Tensor whole = finite(a, dtype);
        const Tensor half = whole / 2;
        const Tensor mean = half + half.transpose().contiguous();
        if (mean.numel() == 0) return mean;
        const auto largest = [](const Tensor& x) { return x.abs().flatten(1).amax(1); };
        require_everywhere(largest(whole.detach() - mean.detach()) <= largest(whole.detach()) / 100, op_,
                           "a matrix is not symmetric; if only its lower triangle is meant, give a.tril() + "
                           "a.tril(-1).transpose()");
        return mean;
    }
    /// `x` (batch, ...) as a result.
    Tensor restored(const Tensor& x) const {
        Shape shape = axes_;
        shape.insert(shape.end(), x.shape().begin() + 1, x.shape().end());
        return x.reshape(shape).to(dtype_);
    }

private:
    std::string_view op_;
    DType dtype_;
    Shape axes_;
};

/// The matrix product in a rule, where a gradient of 0 on either side wins.
inline Tensor chained(const Tensor& a, const Tensor& b) { return matrix_product(a, b, {true, true}); }

/// The X with `a` X = `b`, from one triangle of `a`.
Tensor solve_triangle(std::string_view op, const Tensor& a, const Tensor& b, bool upper);
/// The X with `a` X = `b`.
Tensor solve_square(std::string_view op, const Tensor& a, const Tensor& b);

/// For samples: square matrices near a multiple of the identity, however `x` is scaled or rounded.
inline Tensor well_conditioned(const Tensor& x) { return widened(x).atan() + 2 * x.size(-1) * eye(x.size(-1)); }

}  // namespace tilegrad::detail
