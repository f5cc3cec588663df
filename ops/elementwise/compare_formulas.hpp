// Comparisons, logic and selection.
#pragma once

#include "tilegrad/framework/formula/formula.hpp"

namespace tilegrad::detail {

struct PredicateFormula {
    static constexpr int inputs = 2;
    static constexpr bool integers = true;

    /// 1 where `holds` and 0 elsewhere, in the type of `model`.
    static auto truth(auto model, auto holds) { return where(holds, constant(model, 1), 0); }
};

struct Equal : PredicateFormula {
    static constexpr std::string_view name = "equal";
    static auto at(auto a, auto b) { return truth(a, a == b); }
};
TILEGRAD_FORMULA(Equal);

struct NotEqual : PredicateFormula {
    static constexpr std::string_view name = "not_equal";
    static auto at(auto a, auto b) { return truth(a, a != b); }
};
TILEGRAD_FORMULA(NotEqual);

struct Less : PredicateFormula {
    static constexpr std::string_view name = "less";
    static auto at(auto a, auto b) { return truth(a, a < b); }
};
TILEGRAD_FORMULA(Less);

struct LessEqual : PredicateFormula {
    static constexpr std::string_view name = "less_equal";
    static auto at(auto a, auto b) { return truth(a, a <= b); }
};
TILEGRAD_FORMULA(LessEqual);

struct LogicalAnd : PredicateFormula {
    static constexpr std::string_view name = "logical_and";
    static auto at(auto a, auto b) { return truth(a, (a != 0) & (b != 0)); }
};
TILEGRAD_FORMULA(LogicalAnd);

struct LogicalOr : PredicateFormula {
    static constexpr std::string_view name = "logical_or";
    static auto at(auto a, auto b) { return truth(a, (a != 0) | (b != 0)); }
};
TILEGRAD_FORMULA(LogicalOr);

struct LogicalXor : PredicateFormula {
    static constexpr std::string_view name = "logical_xor";
    static auto at(auto a, auto b) { return truth(a, (a != 0) ^ (b != 0)); }
};
TILEGRAD_FORMULA(LogicalXor);

struct BitwiseAnd {
    static constexpr std::string_view name = "bitwise_and";
    static constexpr int inputs = 2;
    static constexpr bool integers = true;
    static auto at(auto a, auto b) { return bitwise_and(a, b); }
};
TILEGRAD_FORMULA(BitwiseAnd);

struct BitwiseOr : BitwiseAnd {
    static constexpr std::string_view name = "bitwise_or";
    static auto at(auto a, auto b) { return a + (b - bitwise_and(a, b)); }
};
TILEGRAD_FORMULA(BitwiseOr);

struct BitwiseXor : BitwiseAnd {
    static constexpr std::string_view name = "bitwise_xor";
    static auto at(auto a, auto b) { return (a - bitwise_and(a, b)) + (b - bitwise_and(a, b)); }
};
TILEGRAD_FORMULA(BitwiseXor);

/// Whether an element is the extreme that was found, which any NaN is.
struct IsWinner : PredicateFormula {
    static auto at(auto x, auto winner) { return truth(x, (x == winner) | is_nan(x)); }
};
TILEGRAD_FORMULA(IsWinner);

struct Choice {
    static constexpr int inputs = 3;
    static constexpr bool integers = true;
    static auto at(auto a, auto b, auto condition) { return where(condition != 0, a, b); }
};
TILEGRAD_FORMULA(Choice);

}  // namespace tilegrad::detail
