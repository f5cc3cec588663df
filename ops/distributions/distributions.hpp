// Probability distributions, as in torch.distributions. Parameters broadcast against each other. A parameter
// outside its valid range is an error, and so is a value outside the support. `sample(shape)` returns `shape`
// followed by the batch shape of the parameters.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::distributions {

/// The parameter of a `Categorical` or a `Bernoulli`. Give either `{.probs = p}` or `{.logits = x}`.
struct Chances {
    Tensor probs;   ///< Probabilities. A `Categorical` normalizes them to sum to 1.
    Tensor logits;  ///< Unnormalized log-probabilities. For a `Bernoulli`, the log-odds.
};

/// The normal distribution with the mean `loc` and the standard deviation `scale`.
class Normal {
public:
    Normal(const Tensor& loc, const Tensor& scale);
    Normal(const Tensor& loc, double scale);
    Normal(double loc, double scale);

    /// Draws samples that are not differentiable.
    Tensor sample(const Shape& shape = {}) const { return rsample(shape).detach(); }
    /// Draws reparameterized samples, which are differentiable with respect to the parameters.
    Tensor rsample(const Shape& shape = {}) const;
    /// The logarithm of the density.
    Tensor log_prob(const Tensor& value) const;
    /// The entropy, in nats.
    Tensor entropy() const;
    /// `loc`, broadcast against `scale`.
    Tensor mean() const { return loc_.to(dtype_).broadcast_to(shape_); }
    /// `scale`, broadcast against `loc`.
    Tensor stddev() const { return scale_.to(dtype_).broadcast_to(shape_); }

private:
    Tensor loc_;
    Tensor scale_;
    Shape shape_;
    DType dtype_;
};

/// A distribution over the classes along the last axis of its parameter.
class Categorical {
public:
    explicit Categorical(const Chances& chances);

    /// Draws int64 class indices.
    Tensor sample(const Shape& shape = {}) const;
    /// The log-probability of integer class indices.
    Tensor log_prob(const Tensor& value) const;
    /// The entropy, in nats.
    Tensor entropy() const;
    /// The probabilities, which add up to 1.
    Tensor probs() const { return logits_.exp(); }
    /// The normalized log-probabilities.
    const Tensor& logits() const { return logits_; }

private:
    Tensor logits_;
};

/// A distribution over 0 and 1.
class Bernoulli {
public:
    explicit Bernoulli(const Chances& chances);

    /// Draws zeros and ones, in float32 or float64.
    Tensor sample(const Shape& shape = {}) const;
    /// The log-probability of a tensor of zeros and ones.
    Tensor log_prob(const Tensor& value) const;
    /// The entropy, in nats.
    Tensor entropy() const { return outcomes_.entropy(); }
    /// The probability of 1.
    Tensor probs() const { return outcomes_.probs().select(-1, 1); }

private:
    friend Tensor kl_divergence(const Bernoulli& p, const Bernoulli& q);

    Categorical outcomes_;
};

/// The Beta distribution on [0, 1], with a density proportional to x^(concentration1 - 1) (1 - x)^(concentration0 -
/// 1).
class Beta {
public:
    Beta(const Tensor& concentration1, const Tensor& concentration0);
    Beta(double concentration1, double concentration0);

    /// Draws samples strictly between 0 and 1. They are not differentiable.
    Tensor sample(const Shape& shape = {}) const;
    /// Draws samples that are differentiable once with respect to the parameters. Taking a second derivative
    /// throws.
    Tensor rsample(const Shape& shape = {}) const;
    /// The logarithm of the density.
    Tensor log_prob(const Tensor& value) const;
    /// The entropy, in nats.
    Tensor entropy() const;
    /// concentration1 / (concentration1 + concentration0).
    Tensor mean() const;

private:
    friend Tensor kl_divergence(const Beta& p, const Beta& q);

    DType dtype_;
    Tensor a_;
    Tensor b_;
};

/// The Kullback-Leibler divergence KL(p || q): the expectation under `p` of log p - log q.
Tensor kl_divergence(const Normal& p, const Normal& q);
Tensor kl_divergence(const Categorical& p, const Categorical& q);
Tensor kl_divergence(const Bernoulli& p, const Bernoulli& q);
Tensor kl_divergence(const Beta& p, const Beta& q);

}  // namespace tilegrad::distributions
