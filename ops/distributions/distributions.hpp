// Distributions, as in torch.distributions. Their parameters broadcast, and one outside its range is an error, as
// is a value that the distribution cannot take. A sample has the axes `shape`, and then those of the parameters.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::distributions {

/// Either `{.probs = p}` or `{.logits = x}`.
struct Chances {
    Tensor probs;   ///< Probabilities. A Categorical divides them by their sum.
    Tensor logits;  ///< Their logarithms up to a constant; for a Bernoulli, the log-odds.
};

/// The normal distribution with the mean `loc` and the standard deviation `scale`.
class Normal {
public:
    Normal(const Tensor& loc, const Tensor& scale);
    Normal(const Tensor& loc, double scale);
    Normal(double loc, double scale);

    /// Random values, which are constants.
    Tensor sample(const Shape& shape = {}) const { return rsample(shape).detach(); }
    /// Random values, through which gradients reach the parameters.
    Tensor rsample(const Shape& shape = {}) const;
    /// The logarithm of the density.
    Tensor log_prob(const Tensor& value) const;
    /// In nats.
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

/// A choice among the positions of the last axis.
class Categorical {
public:
    explicit Categorical(const Chances& chances);

    /// Random int64 positions.
    Tensor sample(const Shape& shape = {}) const;
    /// The logarithm of the probability of integer positions.
    Tensor log_prob(const Tensor& value) const;
    /// In nats.
    Tensor entropy() const;
    /// The probabilities, which add up to 1.
    Tensor probs() const { return logits_.exp(); }
    /// Their logarithms.
    const Tensor& logits() const { return logits_; }

private:
    Tensor logits_;
};

/// 1 with some probability, and otherwise 0.
class Bernoulli {
public:
    explicit Bernoulli(const Chances& chances);

    /// Random zeros and ones, in float32 or float64.
    Tensor sample(const Shape& shape = {}) const;
    /// The logarithm of the probability of zeros and ones.
    Tensor log_prob(const Tensor& value) const;
    /// In nats.
    Tensor entropy() const { return outcomes_.entropy(); }
    /// The probability of 1.
    Tensor probs() const { return outcomes_.probs().select(-1, 1); }

private:
    friend Tensor kl_divergence(const Bernoulli& p, const Bernoulli& q);

    Categorical outcomes_;
};

/// The distribution on [0, 1] whose density grows as x^(concentration1 - 1) (1 - x)^(concentration0 - 1).
class Beta {
public:
    Beta(const Tensor& concentration1, const Tensor& concentration0);
    Beta(double concentration1, double concentration0);

    /// Random values strictly between 0 and 1, which are constants.
    Tensor sample(const Shape& shape = {}) const;
    /// The same, with first derivatives in the parameters. A second one is an error.
    Tensor rsample(const Shape& shape = {}) const;
    /// The logarithm of the density.
    Tensor log_prob(const Tensor& value) const;
    /// In nats.
    Tensor entropy() const;
    /// concentration1 over the sum of both.
    Tensor mean() const;

private:
    friend Tensor kl_divergence(const Beta& p, const Beta& q);

    DType dtype_;
    Tensor a_;
    Tensor b_;
};

/// The Kullback-Leibler divergence of `q` from `p`: the mean over `p` of log p - log q.
Tensor kl_divergence(const Normal& p, const Normal& q);
Tensor kl_divergence(const Categorical& p, const Categorical& q);
Tensor kl_divergence(const Bernoulli& p, const Bernoulli& q);
Tensor kl_divergence(const Beta& p, const Beta& q);

}  // namespace tilegrad::distributions
