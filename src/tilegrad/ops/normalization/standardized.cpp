#include "tilegrad/ops/normalization/standardized.hpp"

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/arithmetic.hpp"
#include "tilegrad/ops/math.hpp"
#include "tilegrad/ops/reduce.hpp"

namespace tilegrad::detail {

Standardized::Standardized(const Tensor& x, Ints axes, double eps, bool centered)
    : axes_(std::move(axes)), centered_(centered) {
    const Tensor deviation = centered ? x - mean(x, axes_, true) : x;
    scale_ = rsqrt(mean(square(deviation), axes_, true) + eps);
    values_ = deviation * scale_;
}

Tensor Standardized::input_gradient(const Tensor& dy) const {
    const Tensor across = dy - values_ * mean(dy * values_, axes_, true);
    return (centered_ ? across - mean(dy, axes_, true) : across) * scale_;
}

void check_parameter(std::string_view op, std::string_view role, const Tensor& parameter, const Shape& shape) {
    if (!parameter.defined()) return;
    require_floating(op, role, parameter);
    require(parameter.shape() == shape, op, "the {} has shape {}, but the input calls for {}", role,
            parameter.shape(), shape);
}

void check_eps(std::string_view op, double eps) {
    require(eps >= 0, op, "eps is {}, but must not be negative", eps);
}

}  // namespace tilegrad::detail
