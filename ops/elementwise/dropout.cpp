#include "tilegrad/ops/elementwise/dropout.hpp"

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/masking_formulas.hpp"

namespace tilegrad::detail {
namespace {

/// Drops where the uniform `noise` is below `p`. That is linear in x, so the op is its own backward.
struct Dropout {
    static constexpr std::string_view name = "dropout";
    static constexpr Saves saves = save::input(1);
    double p;

    Tensor forward(const Tensor& x, const Tensor& noise) const {
        return map<DropWhereLow>(name, {.constants = {p, p == 1 ? 0 : 1 / (1 - p)}, .dtype = x.dtype()}, x, noise);
    }
    void backward(BackwardStep& step) const { step.give(0, run_op(*this, step.dy(), step.input(1))); }
    Attributes attributes() const { return {{"p", p}}; }
    static Samples samples() {
        const auto seeded = [](const Tensors& x) {
            const SeedScope same_draws(1);
            return dropout(x[0], 0.3);
        };
        return {{seeded, {sample_values({2, 3, 4, 5})}}};
    }
};

/// Draws once for each position of the first `axes` axes.
Tensor drop(std::string_view op, const Tensor& x, int axes, double p, bool training) {
    require(p >= 0 && p <= 1, op, "p is {}, but must be in [0, 1]", p);
    require(x.rank() >= axes, op, "the input has shape {}, but needs at least {} axes", x.shape(), axes);
    if (!training || p == 0) return x;
    require_floating(op, "input", x);
    Shape shape(x.shape().begin(), x.shape().begin() + axes);
    shape.resize(x.rank(), 1);
    return drop_below(x, rand(shape), p);
}

}  // namespace

Tensor drop_below(const Tensor& x, const Tensor& noise, double p) { return run_op(Dropout{p}, x, noise); }

TILEGRAD_REGISTER_OPS(dropout, Dropout);

}  // namespace tilegrad::detail

namespace tilegrad {

Tensor dropout(const Tensor& x, double p, bool training) {
    return detail::drop("dropout", x, x.rank(), p, training);
}
Tensor channel_dropout(const Tensor& x, double p, bool training) {
    return detail::drop("channel_dropout", x, 2, p, training);
}
Tensor drop_path(const Tensor& x, double p, bool training) { return detail::drop("drop_path", x, 1, p, training); }

}  // namespace tilegrad
