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

/// Each element with its sign flipped.
Tensor operator-(const Tensor& x);

/// Overwrites `a` with the sum, and a tape records that. `a` must not be a leaf that the tape tracks.
///
/// Under a tape, a copy of the handle `a`, or a weight that `a` is a view of, keeps its values, with a warning: `a`
/// is then pointed at a new tensor.
Tensor& operator+=(Tensor& a, const Tensor& b);
Tensor& operator+=(Tensor& a, Number b);
Tensor operator+=(Tensor&& a, const Tensor& b);
Tensor operator+=(Tensor&& a, Number b);
/// As `+=`, for the difference.
Tensor& operator-=(Tensor& a, const Tensor& b);
Tensor& operator-=(Tensor& a, Number b);
Tensor operator-=(Tensor&& a, const Tensor& b);
Tensor operator-=(Tensor&& a, Number b);
/// As `+=`, for the product.
Tensor& operator*=(Tensor& a, const Tensor& b);
Tensor& operator*=(Tensor& a, Number b);
Tensor operator*=(Tensor&& a, const Tensor& b);
Tensor operator*=(Tensor&& a, Number b);
/// As `+=`, for the quotient.
Tensor& operator/=(Tensor& a, const Tensor& b);
Tensor& operator/=(Tensor& a, Number b);
Tensor operator/=(Tensor&& a, const Tensor& b);
Tensor operator/=(Tensor&& a, Number b);

}  // namespace tilegrad
