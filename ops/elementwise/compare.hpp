// Comparisons and logic, element by element. They broadcast, and give Bool tensors.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// True where the two are equal. NaN is not equal to anything.
Tensor operator==(const Tensor& a, const Tensor& b);
Tensor operator==(const Tensor& a, Number b);
Tensor operator==(Number a, const Tensor& b);

/// True where the two differ.
Tensor operator!=(const Tensor& a, const Tensor& b);
Tensor operator!=(const Tensor& a, Number b);
Tensor operator!=(Number a, const Tensor& b);

/// True where `a` is less than `b`.
Tensor operator<(const Tensor& a, const Tensor& b);
Tensor operator<(const Tensor& a, Number b);
Tensor operator<(Number a, const Tensor& b);

/// True where `a` is at most `b`.
Tensor operator<=(const Tensor& a, const Tensor& b);
Tensor operator<=(const Tensor& a, Number b);
Tensor operator<=(Number a, const Tensor& b);

/// True where `a` is greater than `b`.
Tensor operator>(const Tensor& a, const Tensor& b);
Tensor operator>(const Tensor& a, Number b);
Tensor operator>(Number a, const Tensor& b);

/// True where `a` is at least `b`.
Tensor operator>=(const Tensor& a, const Tensor& b);
Tensor operator>=(const Tensor& a, Number b);
Tensor operator>=(Number a, const Tensor& b);

/// True where `x` is NaN.
Tensor isnan(const Tensor& x);
/// True where `x` is positive or negative infinity.
Tensor isinf(const Tensor& x);
/// True where `x` is neither NaN nor infinite.
Tensor isfinite(const Tensor& x);

/// True where both inputs are nonzero.
Tensor logical_and(const Tensor& a, const Tensor& b);
/// True where at least one input is nonzero.
Tensor logical_or(const Tensor& a, const Tensor& b);
/// True where exactly one input is nonzero.
Tensor logical_xor(const Tensor& a, const Tensor& b);
/// True where `x` is zero.
Tensor logical_not(const Tensor& x);

/// Logical AND of bool tensors, or bitwise AND of integers in their promoted dtype.
Tensor operator&(const Tensor& a, const Tensor& b);
Tensor operator&(const Tensor& a, Number b);
Tensor operator&(Number a, const Tensor& b);
/// Logical OR of bool tensors, or bitwise OR of integers.
Tensor operator|(const Tensor& a, const Tensor& b);
Tensor operator|(const Tensor& a, Number b);
Tensor operator|(Number a, const Tensor& b);
/// Logical XOR of bool tensors, or bitwise XOR of integers.
Tensor operator^(const Tensor& a, const Tensor& b);
Tensor operator^(const Tensor& a, Number b);
Tensor operator^(Number a, const Tensor& b);
/// Logical NOT of a bool tensor, or bitwise NOT of integers.
Tensor operator~(const Tensor& x);
/// Overwrites `a` with `a & b`, with the same rules as `+=`.
Tensor& operator&=(Tensor& a, const Tensor& b);
/// Overwrites `a` with `a | b`.
Tensor& operator|=(Tensor& a, const Tensor& b);
/// Overwrites `a` with `a ^ b`.
Tensor& operator^=(Tensor& a, const Tensor& b);

/// Takes elements from `a` where the bool tensor `condition` is true, and from `b` elsewhere. The result has their
/// promoted dtype.
Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b);
Tensor where(const Tensor& condition, const Tensor& a, Number b);
Tensor where(const Tensor& condition, Number a, const Tensor& b);
Tensor where(const Tensor& condition, Number a, Number b);

/// A copy of `x` with `value` wherever the bool tensor `mask` is true. The result has the dtype of `x`.
Tensor masked_fill(const Tensor& x, const Tensor& mask, Number value);

}  // namespace tilegrad
