#include "tilegrad/ops/distributions/distributions.hpp"

#include <numbers>

#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/float_format.hpp"
#include "tilegrad/framework/formula/formula.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/distributions/gamma.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/strong_zeros.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"

namespace tilegrad::distributions {
namespace {

using detail::broadcast_shapes;
using detail::half_log_two_pi;
using detail::require;
using detail::require_everywhere;

constexpr double impossible = -detail::infinite;

Shape sample_shape(Shape shape, const Shape& of_parameters) {
    shape.insert(shape.end(), of_parameters.begin(), of_parameters.end());
    return shape;
}

const Tensor& given_one(std::string_view name, const Chances& chances) {
    require(chances.probs.defined() != chances.logits.defined(), name, "expected either .probs or .logits");
    return chances.probs.defined() ? chances.probs : chances.logits;
}

/// The logarithm, with the gradient 0 at 0.
Tensor log_of_chance(const Tensor& p) { return where(p == 0, impossible, where(p == 0, 1, p).log()); }

Chances outcomes_of(const Chances& chances) {
    const Tensor x = detail::widened(given_one("Bernoulli", chances));
    if (chances.logits.defined()) {
        require_everywhere(~isnan(x), "Bernoulli", "a logit is NaN");
        return {.logits = stack((-x).log_sigmoid(), x.log_sigmoid(), -1)};
    }
    require_everywhere((x >= 0) & (x <= 1), "Bernoulli",
                       "a probability lies outside [0, 1]; for log-odds, give .logits");
    return {.probs = stack(1 - x, x, -1)};
}

Tensor log_beta(const Tensor& a, const Tensor& b) { return a.lgamma() + b.lgamma() - (a + b).lgamma(); }

}  // namespace

// It keeps the very handles, so that a prior that was made before a tape gets its gradients.
Normal::Normal(const Tensor& loc, const Tensor& scale)
    : loc_(loc),
      scale_(scale),
      shape_(broadcast_shapes("Normal", loc.shape(), scale.shape())),
      dtype_(detail::floating_dtype(detail::result_dtype(loc, scale))) {
    require_everywhere(scale > 0, "Normal", "a scale is NaN or not above 0");
    require_everywhere(~isnan(loc), "Normal", "a loc is NaN");
}
Normal::Normal(const Tensor& loc, double scale)
    : Normal(loc, full({}, scale, detail::floating_dtype(loc.dtype()))) {}
Normal::Normal(double loc, double scale) : Normal(full({}, loc), scale) {}

Tensor Normal::rsample(const Shape& shape) const {
    return mean() + stddev() * randn(sample_shape(shape, shape_), dtype_);
}

Tensor Normal::log_prob(const Tensor& value) const {
    broadcast_shapes("Normal::log_prob", value.shape(), shape_);
    require_everywhere(~isnan(value), "Normal::log_prob", "a value is NaN");
    const Tensor scale = stddev();
    return -((value - mean()) / scale).square() / 2 - scale.log() - half_log_two_pi;
}

Tensor Normal::entropy() const { return stddev().log() + (0.5 + half_log_two_pi); }

Tensor kl_divergence(const Normal& p, const Normal& q) {
    broadcast_shapes("kl_divergence", p.mean().shape(), q.mean().shape());
    const Tensor ratio = p.stddev() / q.stddev();
    return (ratio.square() + ((p.mean() - q.mean()) / q.stddev()).square() - 1) / 2 - ratio.log();
}

Categorical::Categorical(const Chances& chances) {
    constexpr std::string_view name = "Categorical";
    const Tensor x = detail::widened(given_one(name, chances));
    require(x.rank() >= 1 && x.size(-1) > 0, name, "got shape {}; expected a last axis of at least one class",
            x.shape());
    if (chances.probs.defined())
        require_everywhere(x >= 0, name, "a probability is negative or NaN; for scores, give .logits");
    logits_ = (chances.probs.defined() ? log_of_chance(x) : x).log_softmax(-1);
    require_everywhere(logits_ <= 0, name, "the chances hold NaN or infinity, or leave no class possible");
}

Tensor Categorical::sample(const Shape& shape) const {
    const Shape all = sample_shape(shape, {logits_.shape().begin(), logits_.shape().end() - 1});
    const std::int64_t count = detail::element_count("Categorical::sample", shape);
    if (detail::element_count("Categorical::sample", all) == 0) return empty(all, DType::Int64);
    return logits_.detach().exp().reshape({-1, logits_.size(-1)}).multinomial(count, true).t().reshape(all);
}

Tensor Categorical::log_prob(const Tensor& value) const {
    constexpr std::string_view op = "Categorical::log_prob";
    Shape shape = broadcast_shapes(op, value.shape(), {logits_.shape().begin(), logits_.shape().end() - 1});
    const Tensor position = value.detach().to(DType::Int64);
    require_everywhere((position == value) & (position >= 0) & (position < logits_.size(-1)), op,
                       "a value is not the number of a class");
    const Tensor index = position.broadcast_to(shape).unsqueeze(-1);
    shape.push_back(logits_.size(-1));
    return logits_.broadcast_to(shape).gather(-1, index).squeeze(-1);
}

Tensor Categorical::entropy() const { return -(probs() * logits_.masked_fill(logits_ == impossible, 0)).sum(-1); }

Tensor kl_divergence(const Categorical& p, const Categorical& q) {
    require(p.logits().size(-1) == q.logits().size(-1), "kl_divergence",
            "the two have {} and {} classes; expected as many", p.logits().size(-1), q.logits().size(-1));
    return detail::weighted(p.probs(), where(p.logits() == impossible, 0, p.logits() - q.logits())).sum(-1);
}

Bernoulli::Bernoulli(const Chances& chances) : outcomes_(outcomes_of(chances)) {}

Tensor Bernoulli::sample(const Shape& shape) const {
    const Tensor chance = probs().detach();
    return (rand(sample_shape(shape, chance.shape()), chance.dtype()) < chance).to(chance.dtype());
}

Tensor Bernoulli::log_prob(const Tensor& value) const {
    require_everywhere((value == 0) | (value == 1), "Bernoulli::log_prob",
                       "a value is neither 0 nor 1; for soft targets, use binary_cross_entropy_with_logits");
    return outcomes_.log_prob(value);
}

Tensor kl_divergence(const Bernoulli& p, const Bernoulli& q) { return kl_divergence(p.outcomes_, q.outcomes_); }

// The terms of large concentrations cancel, so a Beta works in float64.
Beta::Beta(const Tensor& concentration1, const Tensor& concentration0)
    : dtype_(detail::floating_dtype(detail::result_dtype(concentration1, concentration0))) {
    const Shape shape = broadcast_shapes("Beta", concentration1.shape(), concentration0.shape());
    a_ = concentration1.to(DType::Float64).broadcast_to(shape);
    b_ = concentration0.to(DType::Float64).broadcast_to(shape);
    require_everywhere((a_ > 0) & (b_ > 0) & isfinite(a_ + b_), "Beta",
                       "a concentration is not finite and above 0");
}
Beta::Beta(double concentration1, double concentration0)
    : Beta(full({}, concentration1), full({}, concentration0)) {}

Tensor Beta::sample(const Shape& shape) const {
    const NoGrad constant;
    return rsample(shape).detach();
}

Tensor Beta::rsample(const Shape& shape) const {
    const Shape all = sample_shape(shape, a_.shape());
    const Tensor first = detail::log_gamma_draws(a_.broadcast_to(all));
    const Tensor draws = (first - detail::log_gamma_draws(b_.broadcast_to(all))).sigmoid();
    // At an end, `log_prob` would be infinite.
    return draws.clamp(dtype_ == DType::Float16 ? 0x1p-14 : 0x1p-126, 1 - detail::format_of(dtype_).epsilon / 2)
        .to(dtype_);
}

Tensor Beta::log_prob(const Tensor& value) const {
    broadcast_shapes("Beta::log_prob", value.shape(), a_.shape());
    require_everywhere((value >= 0) & (value <= 1), "Beta::log_prob", "a value lies outside [0, 1]");
    const Tensor x = value.to(DType::Float64);
    return (detail::weighted(a_ - 1, x.log()) + detail::weighted(b_ - 1, (-x).log1p()) - log_beta(a_, b_))
        .to(dtype_);
}

Tensor Beta::entropy() const { return -kl_divergence(*this, Beta(ones({}, dtype_), ones({}, dtype_))); }

Tensor Beta::mean() const { return (a_ / (a_ + b_)).to(dtype_); }

Tensor kl_divergence(const Beta& p, const Beta& q) {
    const Tensor both = (p.a_ + p.b_).digamma();
    const Tensor logs = (p.a_ - q.a_) * (p.a_.digamma() - both) + (p.b_ - q.b_) * (p.b_.digamma() - both);
    return (log_beta(q.a_, q.b_) - log_beta(p.a_, p.b_) + logs).to(promote(p.dtype_, q.dtype_));
}

}  // namespace tilegrad::distributions
