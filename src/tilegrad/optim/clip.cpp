#include "tilegrad/optim/clip.hpp"

#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/ops/arithmetic.hpp"
#include "tilegrad/ops/math.hpp"
#include "tilegrad/ops/rearrange.hpp"
#include "tilegrad/ops/statistics.hpp"

namespace tilegrad::optim {

// Gradients are replaced, not overwritten: the user, or another parameter, may hold the same data.

Tensor clip_grad_norm(const Tensors& parameters, double max_norm, double p) {
    detail::require(max_norm >= 0, "clip_grad_norm", "max_norm is {}, expected 0 or more", max_norm);
    detail::require(p > 0, "clip_grad_norm", "p is {}, expected a value above 0", p);
    const NoGrad untracked;
    Tensors norms;
    for (const Tensor& parameter : parameters) {
        const Tensor gradient = parameter.grad();
        if (!gradient.defined() || gradient.numel() == 0) continue;
        norms.push_back(norm(gradient.to(detail::compute_dtype(gradient.dtype())), p));
    }
    if (norms.empty()) return zeros({});
    Tensor total = norm(stack(norms), p);
    const Tensor scale = clamp(max_norm / (total + 1e-6), std::nullopt, 1);
    for (const Tensor& parameter : parameters) {
        const Tensor gradient = parameter.grad();
        if (gradient.defined()) parameter.set_grad((gradient * scale).to(gradient.dtype()));
    }
    return total;
}

void clip_grad_value(const Tensors& parameters, double limit) {
    detail::require(limit >= 0, "clip_grad_value", "limit is {}, expected 0 or more", limit);
    const NoGrad untracked;
    for (const Tensor& parameter : parameters) {
        if (parameter.grad().defined()) parameter.set_grad(clamp(parameter.grad(), -limit, limit));
    }
}

}  // namespace tilegrad::optim
