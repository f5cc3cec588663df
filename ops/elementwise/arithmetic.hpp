// Arithmetic with NumPy's broadcasting and PyTorch's type promotion.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// The sum, element by element.
Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator+(const Tensor& a, Number b);
Tensor operator+(Number a, const Tensor& b);

/// The difference, element by element.
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, Number b);
Tensor operator-(Number a, const Tensor& b);

/// The product, element by element.
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, Number b);
Tensor operator*(Number a, const Tensor& b);

/// The quotient, element by element. Integers give float32.
Tensor operator/(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, Number b);
Tensor operator/(Number a, const Tensor& b);

/// The negation, element by element.
Tensor operator-(const Tensor& x);

/// Adds `b` to `a` in place. A tape records the write. Under a tape, `a` must not be a leaf that requires a
/// gradient.
///
/// Under a tape, if `a` has another handle or is a view of a weight, the shared data is not overwritten. Instead
/// `a` is rebound to a new tensor, with a warning. Write `a = a + b` in that case.
Tensor& operator+=(Tensor& a, const Tensor& b);
Tensor& operator+=(Tensor& a, Number b);
Tensor operator+=(Tensor&& a, const Tensor& b);
Tensor operator+=(Tensor&& a, Number b);
/// Subtracts `b` from `a` in place, with the same rules as `+=`.
Tensor& operator-=(Tensor& a, const Tensor& b);
Tensor& operator-=(Tensor& a, Number b);
Tensor operator-=(Tensor&& a, const Tensor& b);
Tensor operator-=(Tensor&& a, Number b);
/// Multiplies `a` by `b` in place, with the same rules as `+=`.
Tensor& operator*=(Tensor& a, const Tensor& b);
Tensor& operator*=(Tensor& a, Number b);
Tensor operator*=(Tensor&& a, const Tensor& b);
Tensor operator*=(Tensor&& a, Number b);
/// Divides `a` by `b` in place, with the same rules as `+=`.
Tensor& operator/=(Tensor& a, const Tensor& b);
Tensor& operator/=(Tensor& a, Number b);
Tensor operator/=(Tensor&& a, const Tensor& b);
Tensor operator/=(Tensor&& a, Number b);

}  // namespace tilegrad
