// The functions in math.hpp that take two operands: powers, remainders and bounds.
#include <cmath>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/ops/elementwise/unary.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"

namespace tilegrad::detail {
namespace {

/// `function` of each pair of lanes, for what has no exact form on vectors.
template <Vector V>
V lane_by_lane(V a, V b, auto function) {
    for (int lane = 0; lane < lanes<Lane<V>>; ++lane) a[lane] = function(a[lane], b[lane]);
    return a;
}

/// Wraps around on overflow. A negative exponent gives the fraction, rounded toward zero.
std::int64_t integer_power(std::int64_t base, std::int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    std::uint64_t result = 1;
    auto factor = static_cast<std::uint64_t>(base);
    for (auto bits = static_cast<std::uint64_t>(exponent); bits != 0; bits >>= 1U, factor *= factor) {
        if ((bits & 1U) != 0) result *= factor;
    }
    return static_cast<std::int64_t>(result);
}

/// The power, given `result` = exp(exponent * log |base|).
template <Vector V>
V with_special_cases(V result, V base, V exponent) {
    const auto whole = round(exponent) == exponent;
    result = (whole & (round(exponent / 2) != exponent / 2)) ? with_sign_of(base, result) : result;
    const auto ordinary = ~is_nan(result) & (whole | (base >= 0));
    if (!any_lane(~ordinary)) return result;
    return ordinary ? result : lane_by_lane(base, exponent, [](auto x, auto y) { return std::pow(x, y); });
}

/// exp(exponent * log |base|) in float64, which is precise enough that pow(2, 10) is exactly 1024.
Vec<float> float_power(Vec<float> base, Vec<float> exponent) {
    const Vec<float> result = [&]<int... I>(std::integer_sequence<int, I...>) {
        constexpr int half = lanes<double>;
        const auto low = exp(Vec<double>{exponent[I]...} * log(abs(Vec<double>{base[I]...})));
        const auto high = exp(Vec<double>{exponent[half + I]...} * log(abs(Vec<double>{base[half + I]...})));
        return Vec<float>{static_cast<float>(low[I])..., static_cast<float>(high[I])...};
    }(std::make_integer_sequence<int, lanes<double>>());
    return with_special_cases(result, base, exponent);
}

/// Integer division by 0 is refused before any kernel runs, but the lanes past the end of a row hold zeros.
template <Vector V>
V truncated_remainder(V a, V b) {
    if constexpr (holds_integers<V>) {
        return a % (b == 0 || b == -1 ? 1 : b);
    } else {
        return lane_by_lane(a, b, [](auto x, auto y) { return std::fmod(x, y); });
    }
}

/// Where the floor of a / b is one below its truncation, given what the truncation leaves.
template <Vector V>
Mask<V> rounds_further(V rest, V b) {
    return (rest != 0) & ((rest < 0) != (b < 0));
}

}  // namespace

/// What a formula for `Binary` need not state. It adds `first_gradient` and `second_gradient`, written with ops.
struct BinaryFormula {
    static constexpr int inputs = 2;
    static constexpr bool integers = true;
};

struct Pow : BinaryFormula {
    static constexpr std::string_view name = "pow";
    static constexpr double cost = 24;

    template <class V>
    static V at(V base, V exponent) {
        if constexpr (holds_integers<V>) {
            return lane_by_lane(base, exponent, integer_power);
        } else if constexpr (holds_floats<V>) {
            return float_power(base, exponent);
        } else {
            return lane_by_lane(base, exponent, [](double x, double y) { return std::pow(x, y); });
        }
    }
    // A slope may overflow where its product with dy does not, so both formulas work in float64. At a base of 0
    // they would multiply 0 by infinity where the limit is 0.
    static Tensor first_gradient(const Tensor& dy, const Tensor& a, const Tensor& b) {
        const Tensor base = a.to(DType::Float64);
        const Tensor exponent = b.to(DType::Float64);
        const Tensor at_zero = base == 0;
        const Tensor power = pow(where(logical_and(at_zero, exponent == 0), 1, base), exponent - 1);
        return zero_where_unused(dy.to(DType::Float64) * multiply(exponent, power, {true, true}), dy, at_zero);
    }
    static Tensor second_gradient(const Tensor& dy, const Tensor& a, const Tensor& b) {
        const Tensor exponent = b.to(DType::Float64);
        const Tensor safe = where(logical_and(a == 0, exponent >= 0), 1, a.to(DType::Float64));
        return weighted(dy.to(DType::Float64), multiply(pow(safe, exponent), log(safe), {true, true}));
    }
};
TILEGRAD_FORMULA(Pow);

/// A gradient of `Pow` in one pass. On float64 vectors it is precise enough for float32.
template <bool OfBase>
struct PowGradient {
    static constexpr int inputs = 3;
    static constexpr double cost = Pow::cost;

    template <class V>
    static V at(V dy, V base, V exponent) {
        const V logarithm = log(abs(base));
        const V degree = OfBase ? exponent - 1 : exponent;
        const V power = with_special_cases(exp(degree * logarithm), base, degree);
        if constexpr (OfBase) {
            return ((exponent == 0) | (power == 0) | ((dy == 0) & (base != 0))) ? 0 : dy * exponent * power;
        } else {
            const auto is_flat = (power == 0) | (base == 1) | ((base == 0) & (exponent == 0));
            return ((dy == 0) | is_flat) ? 0 : dy * power * (base < 0 ? log(base) : logarithm);
        }
    }
};
TILEGRAD_FORMULA(PowGradient<true>);
TILEGRAD_FORMULA(PowGradient<false>);

/// An operand in the dtype that its op was computed in, since a quotient may overflow 16 bits.
inline Tensor as_computed(const Tensor& operand, const Tensor& dy) { return operand.to(compute_dtype(dy.dtype())); }

struct Fmod : BinaryFormula {
    static constexpr std::string_view name = "fmod";
    static constexpr double cost = 24;

    static auto at(auto a, auto b) { return truncated_remainder(a, b); }
    static Tensor first_gradient(const Tensor& dy, const Tensor& /*a*/, const Tensor& /*b*/) { return dy; }
    static Tensor second_gradient(const Tensor& dy, const Tensor& a, const Tensor& b) {
        return -weighted(widened(dy), trunc(as_computed(a, dy) / as_computed(b, dy)));
    }
};
TILEGRAD_FORMULA(Fmod);

struct Remainder : Fmod {
    static constexpr std::string_view name = "remainder";

    static auto at(auto a, auto b) {
        const auto rest = truncated_remainder(a, b);
        return rounds_further(rest, b) ? rest + b : rest;
    }
    static Tensor second_gradient(const Tensor& dy, const Tensor& a, const Tensor& b) {
        return -weighted(widened(dy), floor_divide(as_computed(a, dy), as_computed(b, dy)));
    }
};
TILEGRAD_FORMULA(Remainder);

struct FloorDivide : BinaryFormula {
    static constexpr std::string_view name = "floor_divide";
    static constexpr double cost = 24;

    template <class V>
    static V at(V a, V b) {
        const V rest = truncated_remainder(a, b);
        V truncated;
        if constexpr (holds_integers<V>) {
            truncated = b == -1 ? -a : a / (b == 0 || b == -1 ? 1 : b);
        } else {
            truncated = b == 0 ? a / b : round((a - rest) / b);
        }
        return rounds_further(rest, b) ? truncated - 1 : truncated;
    }
    static Tensor first_gradient(const Tensor& dy, const Tensor& /*a*/, const Tensor& /*b*/) {
        return zeros_like(dy);
    }
    static constexpr auto second_gradient = first_gradient;
};
TILEGRAD_FORMULA(FloorDivide);

template <bool Largest>
struct Bound : BinaryFormula {
    static constexpr std::string_view name = Largest ? "maximum" : "minimum";

    static auto loses(const auto& a, const auto& b) { return Largest ? a < b : a > b; }
    static auto at(auto a, auto b) {
        return (loses(a, b) | (b != b)) ? b : a;
    }  // NOLINT(misc-redundant-expression)
    static Tensor first_gradient(const Tensor& dy, const Tensor& a, const Tensor& b) {
        return where(loses(a, b), 0, where(a == b, dy / 2, dy));
    }
    static Tensor second_gradient(const Tensor& dy, const Tensor& a, const Tensor& b) {
        return first_gradient(dy, b, a);
    }
};
TILEGRAD_FORMULA(Bound<true>);
TILEGRAD_FORMULA(Bound<false>);

struct Clamp : UnaryFormula {
    static constexpr std::string_view name = "clamp";
    static constexpr std::array options = {"low", "high"};
    static constexpr Constants sample_options{-1, 2};

    static auto at(auto x, auto low, auto high) { return Bound<false>::at(Bound<true>::at(x, low), high); }
    static auto gradient(const auto& dy, const auto& x, auto low, auto high) {
        return where(x > low, where(x < high, dy, 0), 0);
    }
};
TILEGRAD_UNARY(Clamp);

#ifdef TILEGRAD_SIMD_BASELINE
namespace {

template <bool OfBase>
Tensor fused_pow_gradient(const Tensor& dy, const Tensor& base, const Tensor& exponent) {
    const Tensor& wanted = OfBase ? base : exponent;
    const Tensor* const inputs[] = {&dy, &base, &exponent};
    const DType terms = wanted.shape() == dy.shape() ? wanted.dtype() : DType::Float64;
    return sum_to(map_rows(pointwise<PowGradient<OfBase>>(Pow::name, DType::Float64), inputs, terms),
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

}  // namespace

TILEGRAD_REGISTER_OPS(math_binary, Binary<Pow>, Binary<Fmod>, Binary<Remainder>, Binary<FloorDivide>,
                      Binary<Bound<true>>, Binary<Bound<false>>, Unary<Clamp>);
#endif

}  // namespace tilegrad::detail

#ifdef TILEGRAD_SIMD_BASELINE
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
        constexpr double unbounded = detail::infinity<double>;
        return detail::run_unary<detail::Clamp>(x,
                                                {low.value_or(-unbounded).real(), high.value_or(unbounded).real()});
    }
    // A formula's constants are doubles, which cannot hold every int64.
    const Tensor raised = low ? with_number<detail::Bound<true>>(x, *low) : x;
    return high ? with_number<detail::Bound<false>>(raised, *high) : raised;
}

}  // namespace tilegrad
#endif
