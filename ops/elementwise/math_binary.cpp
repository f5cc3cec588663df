// The functions in math.hpp that take more than one operand.
#include "tilegrad/framework/float_format.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/elementwise/math_binary_formulas.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"

namespace tilegrad::detail {
namespace {

template <bool OfBase>
Tensor fused_pow_gradient(const Tensor& dy, const Tensor& base, const Tensor& exponent) {
    const Tensor& wanted = OfBase ? base : exponent;
    const DType terms = wanted.shape() == dy.shape() ? wanted.dtype() : DType::Float64;
    return sum_to(
        map<PowGradient<OfBase>>(Pow::name, {.dtype = DType::Float64, .result = terms}, dy, base, exponent),
        wanted.shape());
}

template <class Formula>
struct Binary {
    static constexpr std::string_view name = Formula::name;
    static constexpr Saves saves = save::inputs;

    static Tensor forward(const Tensor& a, const Tensor& b) {
        if constexpr (std::is_base_of_v<Fmod, Formula> || std::is_same_v<Formula, FloorDivide>) {
            if (!is_floating(result_dtype(a, b))) require_everywhere(b != 0, name, "an integer is divided by 0");
        }
        return map<Formula>(name, {}, a, b);
    }
    static void backward(BackwardStep& step) {
        const Tensor& a = step.input(0);
        const Tensor& b = step.input(1);
        if (std::is_same_v<Formula, Pow> && !step.is_recorded() && step.dy().dtype() != DType::Float64) {
            if (step.needs(0)) step.give(0, fused_pow_gradient<true>(step.dy(), a, b));
            if (step.needs(1)) step.give(1, fused_pow_gradient<false>(step.dy(), a, b));
            return;
        }
        if (step.needs(0)) step.give(0, sum_to(Formula::first_gradient(step.dy(), a, b), a.shape()));
        if (step.needs(1)) step.give(1, sum_to(Formula::second_gradient(step.dy(), a, b), b.shape()));
    }
    static Samples samples() {
        return {{[](const Tensors& x) { return run_op(Binary{}, x[0], x[1]); },
                 {sample_between(0.5, 3, {2, 3, 1, 4}), sample_between(0.5, 2, {3, 2, 1})}}};
    }
};

/// `x`, in float64 if float32 cannot hold the number that it meets.
Tensor beside(const Tensor& x, Number number) { return fits_float32(number.real()) ? x : x.to(DType::Float64); }

template <class Formula>
Tensor with_number(const Tensor& a, Number b) {
    const Tensor x = beside(a, b);
    return run_op(Binary<Formula>{}, x, operand_for(x, b)).to(dtype_with(a, b));
}

struct LerpSamples {
    static constexpr std::string_view name = "lerp";
    static Samples samples() {
        return {{[](const Tensors& x) { return lerp(x[0], x[1], x[2]); },
                 {sample_values({2, 3, 4}), sample_values({3, 1}), sample_between(0, 1, {2, 1, 4})}}};
    }
};

struct NanToNumSamples {
    static constexpr std::string_view name = "nan_to_num";
    static Samples samples() {
        return {{[](const Tensors& x) { return nan_to_num(masked_fill(x[0], x[1], infinite), 0, 2); },
                 {sample_values({2, 3, 4}), rand({3, 4}) < 0.5}}};
    }
};

}  // namespace

TILEGRAD_REGISTER_OPS(math_binary, Binary<Pow>, Binary<Fmod>, Binary<Remainder>, Binary<FloorDivide>,
                      Binary<Bound<true>>, Binary<Bound<false>>, Unary<Clamp>, Binary<Atan2>, Binary<LogAddExp>,
                      LerpSamples, NanToNumSamples);

}  // namespace tilegrad::detail

namespace tilegrad {

using detail::Binary;
using detail::with_number;

Tensor floor_divide(const Tensor& a, const Tensor& b) { return run_op(Binary<detail::FloorDivide>{}, a, b); }
Tensor floor_divide(const Tensor& a, Number b) { return with_number<detail::FloorDivide>(a, b); }
Tensor remainder(const Tensor& a, const Tensor& b) { return run_op(Binary<detail::Remainder>{}, a, b); }
Tensor remainder(const Tensor& a, Number b) { return with_number<detail::Remainder>(a, b); }
Tensor fmod(const Tensor& a, const Tensor& b) { return run_op(Binary<detail::Fmod>{}, a, b); }
Tensor fmod(const Tensor& a, Number b) { return with_number<detail::Fmod>(a, b); }
Tensor minimum(const Tensor& a, const Tensor& b) { return run_op(Binary<detail::Bound<false>>{}, a, b); }
Tensor maximum(const Tensor& a, const Tensor& b) { return run_op(Binary<detail::Bound<true>>{}, a, b); }
Tensor minimum(const Tensor& a, Number b) { return with_number<detail::Bound<false>>(a, b); }
Tensor maximum(const Tensor& a, Number b) { return with_number<detail::Bound<true>>(a, b); }
Tensor atan2(const Tensor& y, const Tensor& x) { return run_op(Binary<detail::Atan2>{}, y, x); }
Tensor logaddexp(const Tensor& a, const Tensor& b) { return run_op(Binary<detail::LogAddExp>{}, a, b); }
Tensor pow(const Tensor& base, const Tensor& exponent) { return run_op(Binary<detail::Pow>{}, base, exponent); }

Tensor pow(const Tensor& base, Number exponent) {
    if (is_floating(base.dtype())) {
        if (exponent.real() == 2) return square(base);
        if (exponent.real() == 3) {
            const Tensor wide = detail::widened(base);
            return (square(wide) * wide).to(base.dtype());
        }
        if (exponent.real() == 0.5) return sqrt(base);
        if (exponent.real() == -0.5) return rsqrt(base);
        if (exponent.real() == -1) return reciprocal(base);
    }
    return with_number<detail::Pow>(base, exponent);
}

Tensor pow(Number base, const Tensor& exponent) {
    const Tensor x = detail::beside(exponent, base);
    return pow(detail::operand_for(x, base), x).to(detail::dtype_with(exponent, base));
}

Tensor clamp(const Tensor& x, std::optional<Number> low, std::optional<Number> high) {
    if (!low && !high) throw Error("clamp: neither bound is given");
    if (is_floating(x.dtype())) {
        constexpr double unbounded = detail::infinite;
        return detail::run_unary<detail::Clamp>(x,
                                                {low.value_or(-unbounded).real(), high.value_or(unbounded).real()});
    }
    // A formula's constants are doubles, which cannot hold every int64.
    const Tensor raised = low ? maximum(x, *low) : x;
    return high ? minimum(raised, *high) : raised;
}

Tensor clamp(const Tensor& x, detail::GivenTensor low, std::optional<Number> high) {
    const Tensor raised = maximum(x, low.tensor);
    return high ? minimum(raised, *high) : raised;
}
Tensor clamp(const Tensor& x, std::optional<Number> low, detail::GivenTensor high) {
    return minimum(low ? maximum(x, *low) : x, high.tensor);
}
Tensor clamp(const Tensor& x, detail::GivenTensor low, detail::GivenTensor high) {
    return minimum(maximum(x, low.tensor), high.tensor);
}

Tensor lerp(const Tensor& start, const Tensor& end, const Tensor& weight) {
    detail::broadcast_shapes("lerp", detail::broadcast_shapes("lerp", start.shape(), end.shape()), weight.shape());
    const DType dtype = detail::floating_dtype(detail::result_dtype(start, end));
    const auto wide = [&](const Tensor& x) { return x.to(detail::compute_dtype(dtype)); };
    // From the nearer end, a weight of 0 or 1 adds nothing.
    const Tensor is_near_start = weight < 0.5;
    const Tensor share = where(is_near_start, wide(weight), wide(weight) - 1);
    return (wide(where(is_near_start, start, end)) + share * (wide(end) - wide(start))).to(dtype);
}
Tensor lerp(const Tensor& start, const Tensor& end, double weight) {
    return lerp(start, end, full({}, weight, DType::Float64));
}

Tensor nan_to_num(const Tensor& x, double nan, std::optional<double> positive, std::optional<double> negative) {
    if (!is_floating(x.dtype())) return x.clone();
    const double largest = detail::format_of(x.dtype()).largest;
    return x.masked_fill(isnan(x), nan)
        .masked_fill(x == detail::infinite, positive.value_or(largest))
        .masked_fill(x == -detail::infinite, negative.value_or(-largest));
}

}  // namespace tilegrad
