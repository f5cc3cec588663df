#include "tilegrad/ops/distributions/gamma.hpp"

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/strong_zeros.hpp"

namespace tilegrad::detail {
namespace {

struct LogGammaDraws {
    static constexpr std::string_view name = "Beta::rsample";
    static constexpr Saves saves = save::inputs | save::outputs;

    /// Marsaglia and Tsang's method, for a concentration of one more. It rejects under 5% of its tries, so a fixed
    /// number does, and a Program can replay it.
    static Tensor forward(const Tensor& concentration) {
        constexpr std::int64_t tries = 10;
        Shape shape = concentration.shape();
        shape.push_back(tries);
        const Tensor d = concentration.unsqueeze(-1) + 2.0 / 3;
        const Tensor normal = randn(shape, DType::Float64);
        const Tensor log_v = 3 * (normal / (9 * d).sqrt()).log1p();
        const Tensor is_taken =
            rand(shape, DType::Float64).log() < normal.square() / 2 + d * (log_v - log_v.expm1());
        const Tensor chosen = where(is_taken, log_v, 0).gather(-1, is_taken.argmax(-1, true));
        return (d.log() + chosen).squeeze(-1) + (-rand_like(concentration)).log1p() / concentration;
    }

    /// Minus the slope of the distribution function in the concentration, over its slope in log z.
    static void backward(BackwardStep& step) {
        require(!step.is_recorded(), name, "it has no second derivative; take its gradient under one tape alone");
        constexpr double longest_series = 100;
        const Tensor& a = step.input();
        const Tensor& log_z = step.output();
        const Tensor steps = a.unsqueeze(-1) + arange(192);
        const Tensor terms = where(arange(192) == 0, 1, log_z.exp().unsqueeze(-1)) / steps;
        const Tensor digammas = a.digamma().unsqueeze(-1) + steps.reciprocal().cumsum(-1);
        const Tensor series = (terms.cumprod(-1) * (digammas - log_z.unsqueeze(-1))).sum(-1);
        // For large concentrations, the cube root of z is normal.
        const Tensor d = a - 1.0 / 3;
        const Tensor large = (3 * ((d.log() - log_z) / 3).exp() - 1) / (2 * d);
        step.give(0, weighted(step.dy(), where(a < longest_series, series, large)));
    }
};

}  // namespace

Tensor log_gamma_draws(const Tensor& concentration) { return run_op(LogGammaDraws{}, concentration); }

}  // namespace tilegrad::detail
