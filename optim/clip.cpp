#include "tilegrad/optim/clip.hpp"

#include <cmath>

#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/reduction/moments.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"
#include "tilegrad/ops/reduction/statistics.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::optim {
namespace {

constexpr std::string_view by_norm = "clip_grad_norm";

/// The norm in float64, since it may overflow the dtype of a finite `x`.
Tensor wide_norm(const Tensor& x, double p) {
    if (x.dtype() == DType::Float64 || std::isinf(p)) return norm(x, p).to(DType::Float64);
    const Ints all = detail::reduced_axes(by_norm, {}, x.rank());
    if (p == 2) return reshape(sqrt(detail::wide_sum_of_squares(by_norm, x, all)), {});
    return p == 1 ? reshape(detail::wide_sum(by_norm, abs(x), all), {}) : norm(x.to(DType::Float64), p);
}

}  // namespace

// Gradients are replaced, not overwritten: the user, or another parameter, may hold the same data.

Tensor clip_grad_norm(const Tensors& parameters, double max_norm, double p) {
    detail::require(max_norm >= 0, by_norm, "max_norm is {}, expected 0 or more", max_norm);
    detail::require(p > 0, by_norm, "p is {}, expected a value above 0", p);
    const NoGrad untracked;
    Tensors norms;
    DType dtype = DType::Float32;
    for (const Tensor& parameter : parameters) {
        const Tensor gradient = parameter.grad();
        if (!gradient.defined() || gradient.numel() == 0) continue;
        norms.push_back(wide_norm(gradient, p));
        dtype = promote(dtype, gradient.dtype());
    }
    if (norms.empty()) return zeros({});
    const Tensor total = norm(stack(norms), p);
    const Tensor scale = clamp(max_norm / (total + 1e-6), std::nullopt, 1);
    // The scale may be too small for float32.
    const Tensor first = clamp(scale, 0x1p-120);
    const Tensor second = scale / first;
    for (const Tensor& parameter : parameters) {
        const Tensor gradient = parameter.grad();
        if (gradient.defined()) parameter.set_grad(detail::times_both(by_norm, gradient, first, second));
    }
    return total.to(dtype);
}

void clip_grad_value(const Tensors& parameters, double limit) {
    detail::require(limit >= 0, "clip_grad_value", "limit is {}, expected 0 or more", limit);
    const NoGrad untracked;
    for (const Tensor& parameter : parameters) {
        if (parameter.grad().defined()) parameter.set_grad(clamp(parameter.grad(), -limit, limit));
    }
}

}  // namespace tilegrad::optim
