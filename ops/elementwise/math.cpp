// The functions of one tensor in math.hpp.
#include "tilegrad/ops/elementwise/math.hpp"

#include "tilegrad/ops/elementwise/math_formulas.hpp"

namespace tilegrad::detail {

TILEGRAD_REGISTER_OPS(math, Unary<Abs>, Unary<Square>, Unary<Sqrt>, Unary<Rsqrt>, Unary<Reciprocal>, Unary<Exp>,
                      Unary<Expm1>, Unary<Log>, Unary<Log1p>, Unary<Log2>, Unary<Log10>, Unary<Sin>, Unary<Cos>,
                      Unary<Tan>, Unary<Asin>, Unary<Acos>, Unary<Atan>, Unary<Erf>, Unary<Sign>, Unary<Floor>,
                      Unary<Ceil>, Unary<Round>, Unary<Trunc>);

namespace {

template <class Formula>
Tensor rounded(const Tensor& x) {
    return is_floating(x.dtype()) ? run_unary<Formula>(x) : x.clone();
}

}  // namespace

}  // namespace tilegrad::detail

namespace tilegrad {

using detail::run_unary;

Tensor abs(const Tensor& x) { return run_unary<detail::Abs>(x); }
Tensor square(const Tensor& x) { return run_unary<detail::Square>(x); }
Tensor sqrt(const Tensor& x) { return run_unary<detail::Sqrt>(x); }
Tensor rsqrt(const Tensor& x) { return run_unary<detail::Rsqrt>(x); }
Tensor reciprocal(const Tensor& x) { return run_unary<detail::Reciprocal>(x); }
Tensor exp(const Tensor& x) { return run_unary<detail::Exp>(x); }
Tensor expm1(const Tensor& x) { return run_unary<detail::Expm1>(x); }
Tensor log(const Tensor& x) { return run_unary<detail::Log>(x); }
Tensor log1p(const Tensor& x) { return run_unary<detail::Log1p>(x); }
Tensor log2(const Tensor& x) { return run_unary<detail::Log2>(x); }
Tensor log10(const Tensor& x) { return run_unary<detail::Log10>(x); }
Tensor sin(const Tensor& x) { return run_unary<detail::Sin>(x); }
Tensor cos(const Tensor& x) { return run_unary<detail::Cos>(x); }
Tensor tan(const Tensor& x) { return run_unary<detail::Tan>(x); }
Tensor asin(const Tensor& x) { return run_unary<detail::Asin>(x); }
Tensor acos(const Tensor& x) { return run_unary<detail::Acos>(x); }
Tensor atan(const Tensor& x) { return run_unary<detail::Atan>(x); }
Tensor erf(const Tensor& x) { return run_unary<detail::Erf>(x); }
Tensor sign(const Tensor& x) { return run_unary<detail::Sign>(x); }
Tensor floor(const Tensor& x) { return detail::rounded<detail::Floor>(x); }
Tensor ceil(const Tensor& x) { return detail::rounded<detail::Ceil>(x); }
Tensor round(const Tensor& x) { return detail::rounded<detail::Round>(x); }
Tensor trunc(const Tensor& x) { return detail::rounded<detail::Trunc>(x); }

}  // namespace tilegrad
