// Lp pooling, and the formulas that it and the rounding of means need.
#include <cmath>

#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/simd/formula.hpp"
#include "tilegrad/framework/simd/math.hpp"
#include "tilegrad/ops/arithmetic.hpp"
#include "tilegrad/ops/pool/average.hpp"

namespace tilegrad::detail {

/// |x|^exponent, times the sign of x if `odd`. Its derivatives are of the same kind, and all are finite at 0.
struct MagnitudePower {
    static constexpr std::string_view name = "magnitude_power";
    static constexpr Saves saves = save::inputs;
    static constexpr int inputs = 1;
    static constexpr double cost = 4;
    double exponent;
    bool odd = false;

    template <class V>
    static V positive_power(V x, V power) {
        if (power[0] == 0) return x == x ? V{} + 1 : x;  // NOLINT(misc-redundant-expression)
        if (power[0] == 1) return x;
        if (power[0] == 2) return x * x;
        if (power[0] == -1) return 1 / x;
        if (power[0] == 0.5) return simd::sqrt(x);
        return simd::exp(power * simd::log(x));
    }
    template <class V>
    static V at(V x, V power, V is_odd) {
        const V magnitude = positive_power(x < 0 ? -x : x, power);
        if (is_odd[0] != 0) return x == 0 ? V{} : x < 0 ? -magnitude : magnitude;
        return ((x == 0) & (power != 0)) ? V{} : magnitude;
    }
    Tensor forward(const Tensor& x) const {
        return map<MagnitudePower>(name, {.constants = {exponent, odd ? 1.0 : 0.0}}, x);
    }
    void backward(BackwardStep& step) const {
        if (exponent != 0)
            step.give(0, step.dy() * exponent * run_op(MagnitudePower{exponent - 1, !odd}, step.input()));
    }
    Attributes attributes() const { return {{"exponent", exponent}, {"odd", std::int64_t{odd}}}; }
    static Samples samples() {
        return {{[](const Tensors& x) { return run_op(MagnitudePower{2.5, true}, x[0]); },
                 {randn({3, 7}, DType::Float64)}}};
    }
};
TILEGRAD_FORMULA(MagnitudePower);

struct NearestWhole {
    static constexpr int inputs = 1;

    /// Next to this number a float has no fraction, so the sum does the rounding.
    template <class V>
    static V at(V x) {
        constexpr simd::Lane<V> large = sizeof(simd::Lane<V>) == 4 ? 0x1.8p23 : 0x1.8p52;
        return x + large - large;
    }
};
TILEGRAD_FORMULA(NearestWhole);

#ifdef TILEGRAD_SIMD_BASELINE
Tensor to_pooled_dtype(const Tensor& means, DType dtype) {
    return converted(is_floating(dtype) ? means : map<NearestWhole>("round", {}, means), dtype);
}

namespace {

struct LpPool {
    static constexpr std::string_view name = "lp_pool";
    static constexpr Saves saves = save::inputs | save::outputs;
    Pooling sums;
    double p;

    /// Higher powers soon leave the range of float32.
    DType working_dtype(DType dtype) const {
        const DType least = pooling_dtype(sums.op, dtype);
        return p == 1 || p == 2 ? least : DType::Float64;
    }
    Tensor forward(const Tensor& x) const {
        const Tensor powers = run_op(MagnitudePower{p}, converted(x, working_dtype(x.dtype())));
        return to_pooled_dtype(run_op(MagnitudePower{1 / p}, average_over_windows(sums, powers)), x.dtype());
    }
    void backward(BackwardStep& step) const {
        const DType dtype = working_dtype(step.input_dtype());
        const Tensor shares = run_op(MagnitudePower{1 - p}, step.output().to(dtype)) * step.dy().to(dtype);
        step.give(0,
                  spread_over_windows(sums, shares) * run_op(MagnitudePower{p - 1, true}, step.input().to(dtype)));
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
    return run_op(LpPool{sums, p}, x);
}

}  // namespace

TILEGRAD_REGISTER_OPS(lp_pool, LpPool, MagnitudePower);
#endif

}  // namespace tilegrad::detail

#ifdef TILEGRAD_SIMD_BASELINE
namespace tilegrad {

Tensor lp_pool(const Tensor& x, double p, const PoolOptions& options) {
    return detail::window_norms("lp_pool", x, p, options);
}

Tensor global_lp_pool(const Tensor& x, double p) {
    detail::require_spatial("global_lp_pool", x);
    return detail::window_norms("global_lp_pool", x, p, {.kernel = Ints(x.shape().begin() + 2, x.shape().end())});
}

}  // namespace tilegrad
#endif
