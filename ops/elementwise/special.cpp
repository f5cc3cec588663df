// The hyperbolic and gamma functions of math.hpp.
#include "tilegrad/ops/elementwise/special_formulas.hpp"

namespace tilegrad::detail {

TILEGRAD_REGISTER_OPS(special, Unary<Sinh>, Unary<Cosh>, Unary<Asinh>, Unary<Acosh>, Unary<Atanh>, Unary<LogGamma>,
                      Unary<Digamma>);

}  // namespace tilegrad::detail

namespace tilegrad {

Tensor sinh(const Tensor& x) { return detail::run_unary<detail::Sinh>(x); }
Tensor cosh(const Tensor& x) { return detail::run_unary<detail::Cosh>(x); }
Tensor asinh(const Tensor& x) { return detail::run_unary<detail::Asinh>(x); }
Tensor acosh(const Tensor& x) { return detail::run_unary<detail::Acosh>(x); }
Tensor atanh(const Tensor& x) { return detail::run_unary<detail::Atanh>(x); }
Tensor lgamma(const Tensor& x) { return detail::run_unary<detail::LogGamma>(x); }
Tensor digamma(const Tensor& x) { return detail::run_unary<detail::Digamma>(x); }

}  // namespace tilegrad
