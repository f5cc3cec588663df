// Running sums and products. The rule of each is a scan from the other end.
#include "tilegrad/ops/reduction/scans.hpp"

#include <limits>

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/ops/common/folding.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/elementwise/strong_zeros.hpp"
#include "tilegrad/ops/reduction/statistics.hpp"
#include "tilegrad/ops/shape/concat.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"

namespace tilegrad::detail {
namespace {

Tensor scan(std::string_view op, Lines::Kind kind, int axis, const Tensor& x, const Tensor& factors = {}) {
    const DType dtype = compute_dtype(x.dtype());
    const Folding folding(x, axis);
    const Tensor lines = folding.fold(x, dtype);
    const Tensor y = folding.allocate(op, x.shape(), dtype);
    submit(op, Lines{kind}, {lines, factors.defined() ? folding.fold(factors, dtype) : factors}, {folding.fold(y)});
    return is_floating(dtype) ? converted(y, x.dtype()) : y;
}

/// The gradient of each y[i], where y[i + 1] has the slope `factors[i + 1]` in it.
Tensor passed_back(const Tensor& dy, const Tensor& factors, int axis) {
    return flip(recurrence(flip(dy, {axis}), shifted(flip(factors, {axis}), axis, 0), axis), {axis});
}

/// Partial products soon leave the range of float32.
template <class Op>
Tensor scan_in_float64(const Tensor& x, std::int64_t axis) {
    return run_op(Op{checked_axis(Op::name, axis, x.rank())}, x.to(DType::Float64)).to(floating_dtype(x.dtype()));
}

struct CumulativeSum {
    static constexpr std::string_view name = "cumsum";
    static constexpr Saves saves = save::nothing;
    int axis;

    Tensor forward(const Tensor& x) const { return scan(name, Lines::Kind::CumulativeSum, axis, x); }
    void backward(BackwardStep& step) const { step.give(0, flip(cumsum(flip(step.dy(), {axis}), axis), {axis})); }
    Attributes attributes() const { return {{"axis", axis}}; }
    static Samples samples() {
        return {{[](const Tensors& x) { return cumsum(x[0], 1); }, {sample_values({2, 4, 3})}}};
    }
};

struct Recurrence {
    static constexpr std::string_view name = "recurrence";
    static constexpr Saves saves = save::input(1) | save::outputs;
    int axis;

    Tensor forward(const Tensor& terms, const Tensor& factors) const {
        return scan(name, Lines::Kind::Recurrence, axis, terms, factors);
    }
    void backward(BackwardStep& step) const {
        const Tensor total = passed_back(step.dy(), step.input(1), axis);
        if (step.needs(1)) step.give(1, weighted(total, shifted(step.output(), axis, 0)));
        step.give(0, total);
    }
    Attributes attributes() const { return {{"axis", axis}}; }
    static Samples samples() {
        const auto call = [](const Tensors& x) {
            return recurrence(x[0].to(DType::Float64), x[1].to(DType::Float64), 1).to(x[0].dtype());
        };
        return {{call, {sample_values({2, 4, 3}), sample_values({2, 4, 3})}}};
    }
};

/// Its rule divides by nothing, so zeros get right gradients.
struct CumulativeProduct {
    static constexpr std::string_view name = "cumprod";
    static constexpr Saves saves = save::inputs | save::outputs;
    int axis;

    Tensor forward(const Tensor& x) const { return scan(name, Lines::Kind::CumulativeProduct, axis, x); }
    void backward(BackwardStep& step) const {
        step.give(0, weighted(passed_back(step.dy(), step.input(), axis), shifted(step.output(), axis, 1)));
    }
    Attributes attributes() const { return {{"axis", axis}}; }
    static Samples samples() {
        return {{[](const Tensors& x) { return cumprod(x[0], 1); }, {sample_values({2, 4, 3})}}};
    }
};

struct CumulativeLogSumExp {
    static constexpr std::string_view name = "logcumsumexp";
    static constexpr Saves saves = save::inputs | save::outputs;
    int axis;

    Tensor forward(const Tensor& x) const { return scan(name, Lines::Kind::CumulativeLogSumExp, axis, x); }
    // Each y[i] is logaddexp(y[i - 1], x[i]), whose slopes lie between 0 and 1.
    void backward(BackwardStep& step) const {
        constexpr double nothing = -std::numeric_limits<double>::infinity();
        const Tensor& x = step.input();
        const Tensor lead = where(x == nothing, nothing, x - shifted(step.output(), axis, nothing));
        step.give(0, weighted(passed_back(step.dy(), (-lead).sigmoid(), axis), lead.sigmoid()));
    }
    Attributes attributes() const { return {{"axis", axis}}; }
    static Samples samples() {
        return {{[](const Tensors& x) { return logcumsumexp(x[0], 1); }, {sample_values({2, 4, 3})}}};
    }
};

}  // namespace

Tensor recurrence(const Tensor& terms, const Tensor& factors, int axis) {
    return run_op(Recurrence{axis}, terms, factors);
}

Tensor shifted(const Tensor& x, int axis, Number entering, int direction) {
    if (x.size(axis) == 0) return x;
    const Tensor edge = full(reduced_shape(x.shape(), {axis}, true), entering, x.dtype());
    return direction > 0 ? concat({edge, x.slice(axis, 0, -1)}, axis)
                         : concat({x.slice(axis, 1, INT64_MAX), edge}, axis);
}

TILEGRAD_REGISTER_OPS(scans, CumulativeSum, Recurrence, CumulativeProduct, CumulativeLogSumExp);

}  // namespace tilegrad::detail

namespace tilegrad {

Tensor cumsum(const Tensor& x, std::int64_t axis) {
    return run_op(detail::CumulativeSum{detail::checked_axis("cumsum", axis, x.rank())}, x);
}

Tensor cumprod(const Tensor& x, std::int64_t axis) {
    if (is_floating(x.dtype())) return detail::scan_in_float64<detail::CumulativeProduct>(x, axis);
    return run_op(detail::CumulativeProduct{detail::checked_axis("cumprod", axis, x.rank())}, x);
}

Tensor logcumsumexp(const Tensor& x, std::int64_t axis) {
    return detail::scan_in_float64<detail::CumulativeLogSumExp>(x, axis);
}

}  // namespace tilegrad
