// A formula as data, for a back end that makes its kernels at run time.
#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "tilegrad/framework/small_vector.hpp"

namespace tilegrad::detail {

/// The steps of a formula. Each comes after its arguments.
struct Expression {
    struct Node {
        /// An operator or a function of `Symbol` by the name that it has below, or "input", "constant" or "number".
        std::string_view operation;
        SmallVector<int, 3> arguments;  ///< Positions in `nodes`.
        double value = 0;               ///< The number, or which input or constant it is.
    };

    std::vector<Node> nodes;
    int result = 0;
};

namespace symbolic {

/// Stands for a value while a formula is traced. What is done with it is added to the expression.
class Symbol {
public:
    Symbol(double number) : Symbol("number", {}, number) {}
    Symbol(std::string_view operation, std::initializer_list<Symbol> arguments, double value = 0);

    int node() const { return node_; }

private:
    int node_;
};

/// What `formula` does to its `inputs` and then its `constants`.
Expression trace(Symbol (*formula)(const Symbol* arguments), int inputs, int constants);

// All that a formula may use. A back end gives each the meaning that it has in the op of that name, or as noted.

#define TILEGRAD_OF_ONE(function, name) \
    inline Symbol function(Symbol x) { return {name, {x}}; }
#define TILEGRAD_OF_TWO(function, name) \
    inline Symbol function(Symbol a, Symbol b) { return {name, {a, b}}; }

// Integers wrap around, and are never divided by `/`.
TILEGRAD_OF_ONE(operator-, "negate")
TILEGRAD_OF_TWO(operator+, "+")
TILEGRAD_OF_TWO(operator-, "-")
TILEGRAD_OF_TWO(operator*, "*")
TILEGRAD_OF_TWO(operator/, "/")

// Conditions, which only `where` turns into values.
TILEGRAD_OF_TWO(operator==, "==")
TILEGRAD_OF_TWO(operator!=, "!=")
TILEGRAD_OF_TWO(operator<, "<")
TILEGRAD_OF_TWO(operator<=, "<=")
TILEGRAD_OF_TWO(operator>, ">")
TILEGRAD_OF_TWO(operator>=, ">=")
TILEGRAD_OF_TWO(operator&, "&")
TILEGRAD_OF_TWO(operator|, "|")
TILEGRAD_OF_TWO(operator^, "^")
TILEGRAD_OF_ONE(operator~, "~")
TILEGRAD_OF_ONE(is_nan, "is_nan")
TILEGRAD_OF_ONE(is_normal, "is_normal")  // As std::isnormal.

TILEGRAD_OF_ONE(abs, "abs")
TILEGRAD_OF_ONE(acos, "acos")
TILEGRAD_OF_ONE(asin, "asin")
TILEGRAD_OF_ONE(atan, "atan")
TILEGRAD_OF_ONE(cos, "cos")
TILEGRAD_OF_ONE(erf, "erf")
TILEGRAD_OF_ONE(erfc, "erfc")
TILEGRAD_OF_ONE(exp, "exp")
TILEGRAD_OF_ONE(expm1, "expm1")
TILEGRAD_OF_ONE(floor, "floor")
TILEGRAD_OF_ONE(log, "log")
TILEGRAD_OF_ONE(log10, "log10")
TILEGRAD_OF_ONE(log1p, "log1p")
TILEGRAD_OF_ONE(log2, "log2")
TILEGRAD_OF_ONE(log_sigmoid, "log_sigmoid")
TILEGRAD_OF_ONE(round, "round")
TILEGRAD_OF_ONE(sigmoid, "sigmoid")
TILEGRAD_OF_ONE(sign, "sign")
TILEGRAD_OF_ONE(sin, "sin")
TILEGRAD_OF_ONE(sqrt, "sqrt")
TILEGRAD_OF_ONE(tan, "tan")
TILEGRAD_OF_ONE(tanh, "tanh")
TILEGRAD_OF_TWO(bitwise_and, "bitwise_and")  // Of integers. Floats give 0.
TILEGRAD_OF_TWO(floor_divide, "floor_divide")
TILEGRAD_OF_TWO(fmod, "fmod")
TILEGRAD_OF_TWO(pow, "pow")
TILEGRAD_OF_TWO(remainder, "remainder")
TILEGRAD_OF_TWO(with_sign_of, "with_sign_of")  // b, which has no sign, with that of a.

// Powers that may be a few bits off, where that is quicker.
TILEGRAD_OF_TWO(quick_pow, "pow")
TILEGRAD_OF_TWO(pow_by_constant, "pow")  // For a base without a sign.

#undef TILEGRAD_OF_ONE
#undef TILEGRAD_OF_TWO

inline Symbol where(Symbol condition, Symbol a, Symbol b) { return {"where", {condition, a, b}}; }
/// A number that float32 does not hold exactly must be written so. It gets the precision of `model`.
inline Symbol constant(Symbol /*model*/, double value) { return value; }

}  // namespace symbolic
}  // namespace tilegrad::detail
