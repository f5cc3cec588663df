// Comparisons and logic, element by element. They broadcast, and give Bool tensors.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// Where the two are equal. NaN equals nothing.
Tensor operator==(const Tensor& a, const Tensor& b);
Tensor operator==(const Tensor& a, Number b);
Tensor operator==(Number a, const Tensor& b);

/// Where the two differ.
Tensor operator!=(const Tensor& a, const Tensor& b);
Tensor operator!=(const Tensor& a, Number b);
Tensor operator!=(Number a, const Tensor& b);

/// Where `a` is less than `b`.
Tensor operator<(const Tensor& a, const Tensor& b);
Tensor operator<(const Tensor& a, Number b);
Tensor operator<(Number a, const Tensor& b);

/// Where `a` is at most `b`.
Tensor operator<=(const Tensor& a, const Tensor& b);
Tensor operator<=(const Tensor& a, Number b);
Tensor operator<=(Number a, const Tensor& b);

/// Where `a` is greater than `b`.
Tensor operator>(const Tensor& a, const Tensor& b);
Tensor operator>(const Tensor& a, Number b);
Tensor operator>(Number a, const Tensor& b);

/// Where `a` is at least `b`.
Tensor operator>=(const Tensor& a, const Tensor& b);
Tensor operator>=(const Tensor& a, Number b);
Tensor operator>=(Number a, const Tensor& b);

/// Where `x` is NaN.
Tensor isnan(const Tensor& x);
/// Where `x` is infinite, with either sign.
Tensor isinf(const Tensor& x);
/// Where `x` is neither NaN nor infinite.
Tensor isfinite(const Tensor& x);

/// Where both are not zero.
Tensor logical_and(const Tensor& a, const Tensor& b);
/// Where either is not zero.
Tensor logical_or(const Tensor& a, const Tensor& b);
/// Where just one is not zero.
Tensor logical_xor(const Tensor& a, const Tensor& b);
/// Where `x` is zero.
Tensor logical_not(const Tensor& x);

/// Where both of two masks hold. Of integers, the bits that both have, in their promoted dtype.
Tensor operator&(const Tensor& a, const Tensor& b);
Tensor operator&(const Tensor& a, Number b);
Tensor operator&(Number a, const Tensor& b);
/// As `&`, for either.
Tensor operator|(const Tensor& a, const Tensor& b);
Tensor operator|(const Tensor& a, Number b);
Tensor operator|(Number a, const Tensor& b);
/// As `&`, for just one.
Tensor operator^(const Tensor& a, const Tensor& b);
Tensor operator^(const Tensor& a, Number b);
Tensor operator^(Number a, const Tensor& b);
/// Where a mask does not hold. Of integers, each bit flipped.
Tensor operator~(const Tensor& x);
/// Overwrites `a` with `a & b`, as `+=` does with a sum.
Tensor& operator&=(Tensor& a, const Tensor& b);
/// As `&=`, with `a | b`.
Tensor& operator|=(Tensor& a, const Tensor& b);
/// As `&=`, with `a ^ b`.
Tensor& operator^=(Tensor& a, const Tensor& b);

/// `a` where the Bool `condition` holds, else `b`, in their promoted dtype.
Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b);
Tensor where(const Tensor& condition, const Tensor& a, Number b);
Tensor where(const Tensor& condition, Number a, const Tensor& b);
Tensor where(const Tensor& condition, Number a, Number b);

/// `x` with `value` where the Bool `mask` holds. The result has the dtype of `x`.
Tensor masked_fill(const Tensor& x, const Tensor& mask, Number value);

}  // namespace tilegrad
