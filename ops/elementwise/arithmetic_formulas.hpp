// The four operations, and the gradients that are more than one of them.
#pragma once

#include "tilegrad/framework/formula/formula.hpp"

namespace tilegrad::detail {

struct Plus {
    static constexpr int inputs = 2;
    static constexpr bool integers = true;
    static auto at(auto a, auto b) { return a + b; }
};
TILEGRAD_FORMULA(Plus);

struct Minus {
    static constexpr int inputs = 2;
    static constexpr bool integers = true;
    static auto at(auto a, auto b) { return a - b; }
};
TILEGRAD_FORMULA(Minus);

struct Times {
    static constexpr int inputs = 2;
    static constexpr bool integers = true;
    static auto at(auto a, auto b) { return a * b; }
};
TILEGRAD_FORMULA(Times);

struct Over {
    static constexpr int inputs = 2;
    static auto at(auto a, auto b) { return a / b; }
};
TILEGRAD_FORMULA(Over);

struct MaskedPlus {
    static constexpr int inputs = 2;
    static auto at(auto x, auto mask) { return where(mask == constant(x, -infinite), mask, x + mask); }
};
TILEGRAD_FORMULA(MaskedPlus);

/// a * b, and 0 where a is 0 or, with `Both`, where b is.
template <bool Both>
struct StrongTimes {
    static constexpr int inputs = 2;
    static auto at(auto a, auto b) { return where(Both ? (a == 0) | (b == 0) : a == 0, 0, a * b); }
};
TILEGRAD_FORMULA(StrongTimes<false>);
TILEGRAD_FORMULA(StrongTimes<true>);

struct DividendGradient {
    static constexpr int inputs = 2;
    static auto at(auto dy, auto b) { return where(dy == 0, 0, dy / b); }
};
TILEGRAD_FORMULA(DividendGradient);

/// -dy * a / b^2, in an order that stays in range.
struct DivisorGradient {
    static constexpr int inputs = 3;
    static constexpr double cost = 2;

    static auto at(auto dy, auto b, auto a) {
        const auto quotient = a / b;
        const auto share = dy / b;
        const auto is_pole = (b == 0) & (abs(a) > 0);
        return where((dy == 0) & ~is_pole, 0, -where(is_normal(share), share * quotient, dy * quotient / b));
    }
};
TILEGRAD_FORMULA(DivisorGradient);

/// As `DivisorGradient`, for a constant dividend.
struct NumberDivisorGradient : DivisorGradient {
    static constexpr int inputs = 2;
};
TILEGRAD_FORMULA(NumberDivisorGradient);

/// `F` with a constant as its second argument, or as its first if `Swapped`.
template <class F, bool Swapped = false>
struct WithConstant {
    static constexpr int inputs = 1;
    static auto at(auto x, auto number) { return Swapped ? F::at(number, x) : F::at(x, number); }
};
using ConstantMinus = WithConstant<Minus, true>;
using ConstantOver = WithConstant<Over, true>;
TILEGRAD_FORMULA(WithConstant<Plus>);
TILEGRAD_FORMULA(WithConstant<Times>);
TILEGRAD_FORMULA(WithConstant<Over>);
TILEGRAD_FORMULA(ConstantMinus);
TILEGRAD_FORMULA(ConstantOver);

}  // namespace tilegrad::detail
