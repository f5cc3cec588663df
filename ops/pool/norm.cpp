// Lp pooling.
#include <cmath>

#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/strong_zeros.hpp"
#include "tilegrad/ops/pool/average.hpp"
#include "tilegrad/ops/pool/norm_formulas.hpp"
#include "tilegrad/ops/reduction/moments.hpp"

namespace tilegrad::detail {
namespace {

/// |x|^exponent, times the sign of x if `odd`. Its derivatives are of the same kind, and all are finite at 0.
struct MagnitudePower {
    static constexpr std::string_view name = "magnitude_power";
    static constexpr Saves saves = save::inputs;
    double exponent;
    bool odd = false;

    Tensor forward(const Tensor& x) const {
        return map<PowerOfMagnitude>(name, {.constants = {exponent, odd ? 1.0 : 0.0}}, x);
    }
    void backward(BackwardStep& step) const {
        if (exponent != 0)
            step.give(0, weighted(step.dy(), run_op(MagnitudePower{exponent - 1, !odd}, step.input())) * exponent);
    }
    Attributes attributes() const { return {{"exponent", exponent}, {"odd", std::int64_t{odd}}}; }
    static Samples samples() {
        return {{[](const Tensors& x) { return run_op(MagnitudePower{2.5, true}, x[0]); },
                 {randn({3, 7}, DType::Float64)}}};
    }
};

struct LpPool {
    static constexpr std::string_view name = "lp_pool";
    static constexpr Saves saves = save::inputs | save::outputs;
    Pooling sums;
    double p;

    /// Powers soon leave the range of float32.
    DType working_dtype(DType dtype) const {
        const DType least = pooling_dtype(sums.op, dtype);
        return p == 1 ? least : DType::Float64;
    }
    /// High powers leave that of float64 too, unless the values of each plane are divided by this.
    Tensor unit_for(const Tensor& x) const {
        if (p <= 7) return {};
        Ints plane;
        for (int axis = 2; axis < x.rank(); ++axis) plane.push_back(axis);
        return largest_magnitude(x, plane) / std::exp2(800 / p);
    }
    static Tensor power(const Tensor& x, const Tensor& unit, MagnitudePower op) {
        return run_op(op, unit.defined() ? x / unit : x);
    }
    Tensor forward(const Tensor& x) const {
        const Tensor wide = converted(x, working_dtype(x.dtype()));
        const Tensor unit = unit_for(wide);
        const Tensor norms = run_op(MagnitudePower{1 / p}, average_over_windows(sums, power(wide, unit, {p})));
        return to_pooled_dtype(unit.defined() ? norms * unit : norms, x.dtype());
    }
    void backward(BackwardStep& step) const {
        // For p = 2, the powers here are only 1 and -1.
        const DType dtype = p == 2 ? pooling_dtype(sums.op, step.input_dtype()) : working_dtype(step.input_dtype());
        const Tensor x = step.input().to(dtype);
        const Tensor unit = unit_for(x);
        const Tensor shares = weighted(step.dy().to(dtype), power(step.output().to(dtype), unit, {1 - p}));
        step.give(0, weighted(spread_over_windows(sums, shares), power(x, unit, {p - 1, true})));
    }
    Attributes attributes() const {
        Attributes list = sums.sliding_attributes();
        list.push_back({"p", p});
        return list;
    }
    static Samples samples() {
        const auto padded = [](const Tensors& x) {
            return lp_pool(x[0], 3, {.kernel = {3}, .stride = {2}, .padding = {1}});
        };
        return {{padded, {randn({2, 3, 4, 5}, DType::Float64)}},
                {[](const Tensors& x) { return global_lp_pool(x[0], 2); }, {randn({2, 3, 7}, DType::Float64)}}};
    }
};

Tensor window_norms(std::string_view op, const Tensor& x, double p, const PoolOptions& options) {
    reject_average_options(op, options);
    Pooling sums = sliding_windows(op, x, options);
    require(p > 0, op, "p must be above 0, got {}", p);
    if (std::isinf(p)) return max_pool(run_op(MagnitudePower{1}, x), options).to(x.dtype());
    sums.divisor_override = 1;
    return is_tracked_half(x) ? run_op(LpPool{sums, p}, widened(x)).to(x.dtype()) : run_op(LpPool{sums, p}, x);
}

}  // namespace

TILEGRAD_REGISTER_OPS(lp_pool, LpPool, MagnitudePower);

}  // namespace tilegrad::detail

namespace tilegrad {

Tensor lp_pool(const Tensor& x, double p, const PoolOptions& options) {
    return detail::window_norms("lp_pool", x, p, options);
}

Tensor global_lp_pool(const Tensor& x, double p) {
    detail::require_spatial("global_lp_pool", x);
    return detail::window_norms("global_lp_pool", x, p, {.kernel = Ints(x.shape().begin() + 2, x.shape().end())});
}

}  // namespace tilegrad
