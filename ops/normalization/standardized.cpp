#include "tilegrad/ops/normalization/standardized.hpp"

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/strong_zeros.hpp"
#include "tilegrad/ops/reduction/moments.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"

namespace tilegrad::detail {

Standardized::Standardized(const Tensor& x, Ints axes, double eps, bool centered)
    : axes_(std::move(axes)), centered_(centered) {
    // Whole deviations from the mean may overflow.
    const double factor = centered ? 0.5 : 1;
    const Tensor deviation = centered ? detail::centered(x, axes_, factor) : x;
    const Tensor spread = root_sum_square(deviation, axes_, 1 / reduced_count(x, axes_), eps * factor * factor);
    scale_ = factor / spread;
    values_ = deviation / spread;
}

Tensor Standardized::input_gradient(const Tensor& dy) const {
    const Tensor across = dy - weighted(mean(weighted(dy, values_), axes_, true), values_);
    return weighted(centered_ ? across - mean(dy, axes_, true) : across, scale_);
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
