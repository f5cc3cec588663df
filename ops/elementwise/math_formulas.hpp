// The functions of one tensor in math.hpp, each with its gradient.
#pragma once

#include <numbers>

#include "tilegrad/ops/elementwise/unary.hpp"

namespace tilegrad::detail {

struct Abs : UnaryFormula {
    static constexpr std::string_view name = "abs";
    static constexpr bool integers = true;

    static auto at(auto x) { return abs(x); }
    static auto gradient(const auto& dy, const auto& x) { return dy * sign(x); }
};
TILEGRAD_UNARY(Abs);

struct Square : UnaryFormula {
    static constexpr std::string_view name = "square";
    static constexpr bool integers = true;

    static auto at(auto x) { return x * x; }
    static auto gradient(const auto& dy, const auto& x) { return 2 * (dy * x); }
};
TILEGRAD_UNARY(Square);

struct Sqrt : UnaryFormula {
    static constexpr std::string_view name = "sqrt";
    static constexpr Saves saves = save::outputs;
    static constexpr std::array<double, 2> sample_range{0.5, 4};
    static constexpr double cost = 2;

    static auto at(auto x) { return sqrt(x); }
    static auto gradient(const auto& dy, const auto& y) { return dy / (2 * y); }
    static auto is_pole(const auto& y) { return y == 0; }
};
TILEGRAD_UNARY(Sqrt);

struct Rsqrt : UnaryFormula {
    static constexpr std::string_view name = "rsqrt";
    static constexpr Saves saves = save::outputs;
    static constexpr std::array<double, 2> sample_range{0.5, 4};
    static constexpr double cost = 2;

    static auto at(auto x) { return 1 / sqrt(x); }
    static auto gradient(const auto& dy, const auto& y) { return -0.5 * dy * y * y * y; }
    static auto is_pole(const auto& y) { return abs(y) == constant(y, infinite); }
};
TILEGRAD_UNARY(Rsqrt);

struct Reciprocal : UnaryFormula {
    static constexpr std::string_view name = "reciprocal";
    static constexpr Saves saves = save::outputs;
    static constexpr std::array<double, 2> sample_range{0.5, 4};

    static auto at(auto x) { return 1 / x; }
    static auto gradient(const auto& dy, const auto& y) { return -dy * y * y; }
    static auto is_pole(const auto& y) { return abs(y) == constant(y, infinite); }
};
TILEGRAD_UNARY(Reciprocal);

struct Exp : UnaryFormula {
    static constexpr std::string_view name = "exp";
    static constexpr Saves saves = save::outputs;
    static constexpr std::array<double, 2> sample_range{-2, 2};
    static constexpr double cost = 4;

    static auto at(auto x) { return exp(x); }
    static auto gradient(const auto& dy, const auto& y) { return dy * y; }
};
TILEGRAD_UNARY(Exp);

struct Expm1 : UnaryFormula {
    static constexpr std::string_view name = "expm1";
    static constexpr std::array<double, 2> sample_range{-2, 2};
    static constexpr double cost = 6;

    static auto at(auto x) { return expm1(x); }
    static auto gradient(const auto& dy, const auto& x) { return dy * exp(x); }
};
TILEGRAD_UNARY(Expm1);

struct Log : UnaryFormula {
    static constexpr std::string_view name = "log";
    static constexpr std::array<double, 2> sample_range{0.5, 4};
    static constexpr double cost = 4;

    static auto at(auto x) { return log(x); }
    static auto gradient(const auto& dy, const auto& x) { return dy / x; }
    static auto is_pole(const auto& x) { return x == 0; }
};
TILEGRAD_UNARY(Log);

struct Log1p : UnaryFormula {
    static constexpr std::string_view name = "log1p";
    static constexpr std::array<double, 2> sample_range{0.5, 4};
    static constexpr double cost = 5;

    static auto at(auto x) { return log1p(x); }
    static auto gradient(const auto& dy, const auto& x) { return dy / (1 + x); }
    static auto is_pole(const auto& x) { return x == -1; }
};
TILEGRAD_UNARY(Log1p);

struct Log2 : UnaryFormula {
    static constexpr std::string_view name = "log2";
    static constexpr std::array<double, 2> sample_range{0.5, 4};
    static constexpr double cost = 5;

    static auto at(auto x) { return log2(x); }
    static auto gradient(const auto& dy, const auto& x) { return dy / x * constant(x, std::numbers::log2e); }
    static auto is_pole(const auto& x) { return x == 0; }
};
TILEGRAD_UNARY(Log2);

struct Log10 : UnaryFormula {
    static constexpr std::string_view name = "log10";
    static constexpr std::array<double, 2> sample_range{0.5, 4};
    static constexpr double cost = 5;

    static auto at(auto x) { return log10(x); }
    static auto gradient(const auto& dy, const auto& x) { return dy * constant(x, std::numbers::log10e) / x; }
    static auto is_pole(const auto& x) { return x == 0; }
};
TILEGRAD_UNARY(Log10);

struct Sin : UnaryFormula {
    static constexpr std::string_view name = "sin";
    static constexpr double cost = 6;

    static auto at(auto x) { return sin(x); }
    static auto gradient(const auto& dy, const auto& x) { return dy * cos(x); }
};
TILEGRAD_UNARY(Sin);

struct Cos : UnaryFormula {
    static constexpr std::string_view name = "cos";
    static constexpr double cost = 6;

    static auto at(auto x) { return cos(x); }
    static auto gradient(const auto& dy, const auto& x) { return -dy * sin(x); }
};
TILEGRAD_UNARY(Cos);

struct Tan : UnaryFormula {
    static constexpr std::string_view name = "tan";
    static constexpr Saves saves = save::outputs;
    static constexpr std::array<double, 2> sample_range{-1, 1};
    static constexpr double cost = 6;

    static auto at(auto x) { return tan(x); }
    static auto gradient(const auto& dy, const auto& y) { return dy * (1 + y * y); }
};
TILEGRAD_UNARY(Tan);

struct Asin : UnaryFormula {
    static constexpr std::string_view name = "asin";
    static constexpr std::array<double, 2> sample_range{-0.8, 0.8};
    static constexpr double cost = 6;

    static auto at(auto x) { return asin(x); }
    static auto gradient(const auto& dy, const auto& x) { return dy / sqrt((1 - x) * (1 + x)); }
    static auto is_pole(const auto& x) { return abs(x) == 1; }
};
TILEGRAD_UNARY(Asin);

struct Acos : UnaryFormula {
    static constexpr std::string_view name = "acos";
    static constexpr std::array<double, 2> sample_range{-0.8, 0.8};
    static constexpr double cost = 6;

    static auto at(auto x) { return acos(x); }
    static auto gradient(const auto& dy, const auto& x) { return -dy / sqrt((1 - x) * (1 + x)); }
    static auto is_pole(const auto& x) { return abs(x) == 1; }
};
TILEGRAD_UNARY(Acos);

struct Atan : UnaryFormula {
    static constexpr std::string_view name = "atan";
    static constexpr double cost = 6;

    static auto at(auto x) { return atan(x); }
    static auto gradient(const auto& dy, const auto& x) {
        // Far out, the 1 is lost anyway, and the square may overflow.
        const auto is_far = abs(x) > constant(x, 1e9);
        const auto far = where(is_far, x, 1);
        const auto near = where(is_far, 0, x);
        return dy / far / (far + near * near);
    }
};
TILEGRAD_UNARY(Atan);

struct Erf : UnaryFormula {
    static constexpr std::string_view name = "erf";
    static constexpr double cost = 8;

    static auto at(auto x) { return erf(x); }
    static auto gradient(const auto& dy, const auto& x) {
        return dy * exp(-x * x) * constant(x, 2 * std::numbers::inv_sqrtpi);
    }
};
TILEGRAD_UNARY(Erf);

/// A function that moves in steps, and so has no gradient to give.
struct StepFormula : UnaryFormula {
    static constexpr Saves saves = save::nothing;
};

struct Sign : StepFormula {
    static constexpr std::string_view name = "sign";
    static constexpr bool integers = true;

    static auto at(auto x) { return sign(x); }
};
TILEGRAD_FORMULA(Sign);

struct Floor : StepFormula {
    static constexpr std::string_view name = "floor";

    static auto at(auto x) { return floor(x); }
};
TILEGRAD_FORMULA(Floor);

struct Ceil : StepFormula {
    static constexpr std::string_view name = "ceil";

    static auto at(auto x) { return -floor(-x); }
};
TILEGRAD_FORMULA(Ceil);

struct Round : StepFormula {
    static constexpr std::string_view name = "round";

    static auto at(auto x) { return round(x); }
};
TILEGRAD_FORMULA(Round);

struct Trunc : StepFormula {
    static constexpr std::string_view name = "trunc";

    static auto at(auto x) { return with_sign_of(x, floor(abs(x))); }
};
TILEGRAD_FORMULA(Trunc);

}  // namespace tilegrad::detail
