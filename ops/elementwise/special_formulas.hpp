// The hyperbolic and gamma functions of math.hpp, each with its gradient.
#pragma once

#include <limits>
#include <numbers>

#include "tilegrad/ops/elementwise/unary.hpp"

namespace tilegrad::detail {

// exp(|x|) overflows a little before its half does, so both square a root.
auto sinh_of(auto x) {
    const auto rise = expm1(abs(x));
    const auto root = exp(abs(x) / 2);
    return with_sign_of(x, where(abs(x) < 20, (rise + rise / (rise + 1)) / 2, root / 2 * root));
}
auto cosh_of(auto x) {
    const auto root = exp(abs(x) / 2);
    return root / 2 * root + 0.5 / root / root;
}
inline Tensor sinh_of(const Tensor& x) { return sinh(x); }
inline Tensor cosh_of(const Tensor& x) { return cosh(x); }

struct Sinh : UnaryFormula {
    static constexpr std::string_view name = "sinh";
    static constexpr double cost = 10;

    static auto at(auto x) { return sinh_of(x); }
    static auto gradient(const auto& dy, const auto& x) { return dy * cosh_of(x); }
};
TILEGRAD_UNARY(Sinh);

struct Cosh : UnaryFormula {
    static constexpr std::string_view name = "cosh";
    static constexpr double cost = 6;

    static auto at(auto x) { return cosh_of(x); }
    static auto gradient(const auto& dy, const auto& x) { return dy * sinh_of(x); }
};
TILEGRAD_UNARY(Cosh);

/// Where 1 is lost beside the square of `x`, which may overflow.
auto dwarfs_one(const auto& x) { return abs(x) > constant(x, 1e9); }

struct Asinh : UnaryFormula {
    static constexpr std::string_view name = "asinh";
    static constexpr double cost = 10;

    static auto at(auto x) {
        const auto near = log1p(abs(x) + x * x / (1 + sqrt(1 + x * x)));
        return with_sign_of(x, where(dwarfs_one(x), log(abs(x)) + constant(x, std::numbers::ln2), near));
    }
    static auto gradient(const auto& dy, const auto& x) {
        const auto near = where(dwarfs_one(x), 0, x);
        return dy / where(dwarfs_one(x), abs(x), 1) / sqrt(1 + near * near);
    }
};
TILEGRAD_UNARY(Asinh);

struct Acosh : UnaryFormula {
    static constexpr std::string_view name = "acosh";
    static constexpr std::array<double, 2> sample_range{1.6, 4};
    static constexpr double cost = 10;

    static auto at(auto x) {
        return where(dwarfs_one(x), log(x) + constant(x, std::numbers::ln2),
                     log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)));
    }
    static auto gradient(const auto& dy, const auto& x) { return dy / sqrt(x - 1) / sqrt(x + 1); }
    static auto is_pole(const auto& x) { return x == 1; }
};
TILEGRAD_UNARY(Acosh);

struct Atanh : UnaryFormula {
    static constexpr std::string_view name = "atanh";
    static constexpr std::array<double, 2> sample_range{-0.8, 0.8};
    static constexpr double cost = 6;

    static auto at(auto x) { return with_sign_of(x, log1p(2 * abs(x) / (1 - abs(x))) / 2); }
    static auto gradient(const auto& dy, const auto& x) { return dy / ((1 - x) * (1 + x)); }
    static auto is_pole(const auto& x) { return abs(x) == 1; }
};
TILEGRAD_UNARY(Atanh);

/// How the gamma functions reach an argument at which Stirling's series has float64's precision: a negative x is
/// reflected to 1 - x, and a small one then raised by `steps`.
template <class V>
struct GammaArgument {
    static constexpr int steps = 10;
    /// The Bernoulli numbers from B14 down to B2.
    static constexpr std::array bernoulli{7.0 / 6,  -691.0 / 2730, 5.0 / 66, -1.0 / 30,
                                          1.0 / 42, -1.0 / 30,     1.0 / 6};

    explicit GammaArgument(const V& x)
        : angle(where(x < 0, x - round(x), 0.5) * constant(x, std::numbers::pi)),
          positive(where(x < 0, 1 - x, x)),
          small(where(positive < steps, positive, 1)),
          large(where(positive < steps, positive + steps, positive)) {}

    /// The sum of weight(2k) * B(2k) / large^(2k - 2).
    V series(auto weight) const {
        const V inverse_square = 1 / large / large;
        V total = inverse_square * 0;
        for (int order = 2 * bernoulli.size(); const double number : bernoulli) {
            total = total * inverse_square + constant(large, number * weight(order));
            order -= 2;
        }
        return total;
    }

    /// What the steps up to `large` have passed over: the sum of term(small + k).
    V passed(auto term) const {
        V total = term(small);
        for (int k = 1; k < steps; ++k) total = total + term(small + constant(small, k));
        return where(positive < steps, total, 0);
    }

    V angle;  ///< pi times the distance from a negative x to its nearest integer.
    V positive;
    V small;
    V large;
};

auto digamma_of(auto x) {
    const GammaArgument<decltype(x)> at(x);
    const auto inverse = 1 / at.large;
    const auto value = log(at.large) -
                       inverse * (0.5 + inverse * at.series([](int order) { return 1.0 / order; })) -
                       at.passed([](const auto& z) { return 1 / z; });
    const auto reflected = value - constant(x, std::numbers::pi) / tan(at.angle);
    return where(x < 0, where(at.angle == 0, std::numeric_limits<double>::quiet_NaN(), reflected), value);
}
inline Tensor digamma_of(const Tensor& x) { return digamma(x); }

/// What both gamma functions state.
struct GammaFormula : UnaryFormula {
    static constexpr bool needs_float64 = true;
    static constexpr std::array<double, 2> sample_range{0.6, 14};
    static constexpr double cost = 40;

    static auto is_pole(const auto& x) { return (x <= 0) & (x - floor(x) == 0); }
};

struct LogGamma : GammaFormula {
    static constexpr std::string_view name = "lgamma";

    static auto at(auto x) {
        const GammaArgument<decltype(x)> at(x);
        auto passed = at.small;
        for (int k = 1; k < at.steps; ++k) passed = passed * (at.small + constant(x, k));
        const auto value = (at.large - 0.5) * (log(at.large) - 1) + constant(x, half_log_two_pi - 0.5) +
                           at.series([](int order) { return 1.0 / (order * (order - 1)); }) / at.large -
                           log(where(at.positive < at.steps, passed, 1));
        const auto reflected = log(constant(x, std::numbers::pi)) - log(abs(sin(at.angle))) - value;
        return where(is_pole(x) | (x == -infinite), infinite,
                     where((x == 1) | (x == 2), 0, where(x < 0, reflected, value)));
    }
    static auto gradient(const auto& dy, const auto& x) { return dy * digamma_of(x); }
};
TILEGRAD_UNARY(LogGamma);

struct Digamma : GammaFormula {
    static constexpr std::string_view name = "digamma";

    static auto at(auto x) { return digamma_of(x); }
    static auto gradient(const auto& dy, const auto& x) {
        const GammaArgument<std::remove_cvref_t<decltype(x)>> at(x);
        const auto inverse = 1 / at.large;
        const auto value =
            inverse * (1 + inverse * (0.5 + inverse * at.series([](int /*order*/) { return 1.0; }))) +
            at.passed([](const auto& z) { return 1 / z / z; });
        const auto pole = constant(x, std::numbers::pi) / sin(at.angle);
        return dy * where(x < 0, pole * pole - value, value);
    }
};
TILEGRAD_UNARY(Digamma);

}  // namespace tilegrad::detail
