// Elementwise math functions. Two tensors broadcast and promote as in arithmetic. If a function's results are not
// whole numbers, as for `sqrt`, integer inputs give float32.
#pragma once

#include <optional>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// The absolute value. Its gradient at 0 is 0.
Tensor abs(const Tensor& x);
/// -1, 0 or 1. NaN gives 0, as in PyTorch.
Tensor sign(const Tensor& x);
/// x * x.
Tensor square(const Tensor& x);
/// The square root.
Tensor sqrt(const Tensor& x);
/// 1 / sqrt(x).
Tensor rsqrt(const Tensor& x);
/// 1 / x.
Tensor reciprocal(const Tensor& x);

/// e to the power x.
Tensor exp(const Tensor& x);
/// exp(x) - 1, accurate near 0.
Tensor expm1(const Tensor& x);
/// The natural logarithm.
Tensor log(const Tensor& x);
/// log(1 + x), accurate near 0.
Tensor log1p(const Tensor& x);
/// The logarithm to base 2.
Tensor log2(const Tensor& x);
/// The logarithm to base 10.
Tensor log10(const Tensor& x);
/// log(exp(a) + exp(b)), without overflow.
Tensor logaddexp(const Tensor& a, const Tensor& b);
/// `base` to the power `exponent`. Two integers give an integer.
Tensor pow(const Tensor& base, const Tensor& exponent);
Tensor pow(const Tensor& base, Number exponent);
Tensor pow(Number base, const Tensor& exponent);

/// The sine of an angle in radians.
Tensor sin(const Tensor& x);
/// The cosine of an angle in radians.
Tensor cos(const Tensor& x);
/// The tangent of an angle in radians.
Tensor tan(const Tensor& x);
/// The inverse of `sin`.
Tensor asin(const Tensor& x);
/// The inverse of `cos`.
Tensor acos(const Tensor& x);
/// The inverse of `tan`.
Tensor atan(const Tensor& x);
/// The angle of the point (`x`, `y`), from -pi to pi. Its gradient at the origin is 0.
Tensor atan2(const Tensor& y, const Tensor& x);

/// The hyperbolic sine. `tanh` is listed with the activation functions.
Tensor sinh(const Tensor& x);
/// The hyperbolic cosine.
Tensor cosh(const Tensor& x);
/// The inverse of `sinh`.
Tensor asinh(const Tensor& x);
/// The inverse of `cosh`.
Tensor acosh(const Tensor& x);
/// The inverse of `tanh`.
Tensor atanh(const Tensor& x);

/// The error function.
Tensor erf(const Tensor& x);
/// The logarithm of the absolute value of the gamma function.
Tensor lgamma(const Tensor& x);
/// The derivative of `lgamma`.
Tensor digamma(const Tensor& x);

/// Rounds down. Like `ceil`, `round` and `trunc`, it keeps the dtype and has a gradient of zero.
Tensor floor(const Tensor& x);
/// Rounds up.
Tensor ceil(const Tensor& x);
/// Rounds to the nearest integer, and ties to the even one.
Tensor round(const Tensor& x);
/// Rounds toward zero.
Tensor trunc(const Tensor& x);

/// floor(a / b): Python's `//`. An integer divided by 0 is an error, as in `remainder` and `fmod`.
Tensor floor_divide(const Tensor& a, const Tensor& b);
Tensor floor_divide(const Tensor& a, Number b);
/// The remainder of `floor_divide`, which has the sign of `b`: Python's `%`.
Tensor remainder(const Tensor& a, const Tensor& b);
Tensor remainder(const Tensor& a, Number b);
/// The remainder of truncating division, which has the sign of `a`: C's `fmod`.
Tensor fmod(const Tensor& a, const Tensor& b);
Tensor fmod(const Tensor& a, Number b);

/// The smaller of each pair, or NaN if either is. A tie splits the gradient evenly.
Tensor minimum(const Tensor& a, const Tensor& b);
Tensor minimum(const Tensor& a, Number b);
/// The larger of each pair, or NaN if either is. A tie splits the gradient evenly.
Tensor maximum(const Tensor& a, const Tensor& b);
Tensor maximum(const Tensor& a, Number b);
/// min(max(x, low), high). Either bound may be `std::nullopt`. At a bound itself the gradient is 0.
Tensor clamp(const Tensor& x, std::optional<Number> low, std::optional<Number> high = std::nullopt);
/// `clamp` with a tensor as one or both bounds. Its gradients are those of `maximum` and `minimum`.
Tensor clamp(const Tensor& x, detail::GivenTensor low, std::optional<Number> high = std::nullopt);
Tensor clamp(const Tensor& x, std::optional<Number> low, detail::GivenTensor high);
Tensor clamp(const Tensor& x, detail::GivenTensor low, detail::GivenTensor high);

/// start + weight * (end - start), which is exact at the weights 0 and 1.
Tensor lerp(const Tensor& start, const Tensor& end, const Tensor& weight);
Tensor lerp(const Tensor& start, const Tensor& end, double weight);
/// Replaces NaN with `nan`, and the two infinities with `positive` and `negative`. Those default to the dtype's
/// largest and lowest finite values.
Tensor nan_to_num(const Tensor& x, double nan = 0, std::optional<double> positive = std::nullopt,
                  std::optional<double> negative = std::nullopt);

}  // namespace tilegrad
