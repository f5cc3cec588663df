#include "tilegrad/ops/elementwise/strong_zeros.hpp"

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/masking_formulas.hpp"

namespace tilegrad::detail {
namespace {

/// Passes `x` but where `gradient` is NaN and `dy` is 0. That is linear in x, so the op is its own backward.
struct ZeroWhereUnused {
    static constexpr std::string_view name = "zero_where_unused";
    static constexpr Saves saves = save::input(1) | save::input(2);

    static Tensor forward(const Tensor& x, const Tensor& gradient, const Tensor& dy) {
        return map<UnlessUnused>(name, {}, x, gradient, dy);
    }
    static void backward(BackwardStep& step) {
        if (step.needs(0)) step.give(0, run_op(ZeroWhereUnused{}, step.dy(), step.input(1), step.input(2)));
    }
    static Samples samples() {
        return {{[](const Tensors& x) { return zero_where_unused(x[0], x[1]); },
                 {sample_values({2, 3, 7}), sample_values({2, 3, 7})}}};
    }
};

}  // namespace

TILEGRAD_REGISTER_OPS(strong_zeros, ZeroWhereUnused);

Tensor zero_where_unused(const Tensor& gradient, const Tensor& dy, const Tensor& pole) {
    return run_op(ZeroWhereUnused{}, gradient, gradient.detach(),
                  pole.defined() ? where(pole, 1, dy.detach()) : dy.detach());
}

}  // namespace tilegrad::detail
