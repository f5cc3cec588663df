#include "tilegrad/ops/elementwise/compare.hpp"

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare_formulas.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"

namespace tilegrad::detail {
namespace {

template <class Formula>
struct Predicate {
    static constexpr std::string_view name = Formula::name;
    static constexpr Saves saves = save::nothing;

    static Tensor forward(const Tensor& a, const Tensor& b) {
        return map<Formula>(name, {.result = DType::Bool}, a, b);
    }
    static Samples samples() {
        return {{[](const Tensors& x) { return where(run_op(Predicate{}, x[1], x[2]), x[0], 0); },
                 {sample_values({2, 3, 4}), randint(0, 3, {2, 3, 4}), randint(0, 3, {3, 1})}}};
    }
};

template <class Formula>
struct Bitwise {
    static constexpr std::string_view name = Formula::name;
    static constexpr Saves saves = save::nothing;

    static Tensor forward(const Tensor& a, const Tensor& b) { return map<Formula>(name, {}, a, b); }
    static Samples samples() {
        return {{[](const Tensors& x) { return x[0] + run_op(Bitwise{}, x[1], x[2]); },
                 {sample_values({2, 3, 4}), randint(-4, 4, {2, 3, 4}), randint(-4, 4, {3, 1})}}};
    }
};

void require_bits(std::string_view op, const Tensor& x) {
    require(!is_floating(x.dtype()), op,
            "got {}; expected bools or integers. Put each comparison in parentheses, as in (a > 0) & (b > 0)",
            x.dtype());
}

template <class Formula, class OnBools>
Tensor bitwise(std::string_view op, const Tensor& a, const Tensor& b) {
    require_bits(op, a);
    require_bits(op, b);
    if (a.dtype() == DType::Bool && b.dtype() == DType::Bool) return run_op(Predicate<OnBools>{}, a, b);
    return run_op(Bitwise<Formula>{}, a, b);
}

struct Where {
    static constexpr std::string_view name = "where";
    static constexpr Saves saves = save::input(0);

    static Tensor forward(const Tensor& condition, const Tensor& a, const Tensor& b) {
        require(condition.dtype() == DType::Bool, name,
                "the condition is {}, but must be bool; compare it with something, as in x != 0",
                condition.dtype());
        // The values come first, so that the result keeps their layout.
        return map<Choice>(name, {.dtype = result_dtype(a, b)}, a, b, condition);
    }
    static void backward(BackwardStep& step) {
        if (step.needs(1)) step.give(1, sum_to(where(step.input(0), step.dy(), 0), step.input_shape(1)));
        if (step.needs(2)) step.give(2, sum_to(where(step.input(0), 0, step.dy()), step.input_shape(2)));
    }
    static Samples samples() {
        return {{[](const Tensors& x) { return where(x[2], x[0], x[1]); },
                 {sample_values({2, 3, 4}), sample_values({3, 1}), rand({2, 1, 4}) < 0.5}}};
    }
};

/// `number` as it is compared with `x`. A float is rounded as `x` was, so that float16's 0.1 equals 0.1.
Tensor comparand(const Tensor& x, Number number) {
    if (is_floating(x.dtype())) return full({}, number, x.dtype());
    return full({}, number, number.is_integer() ? DType::Int64 : DType::Float64);
}

/// `number` as an alternative to the values of `x`.
Tensor alternative(const Tensor& x, Number number) { return full({}, number, dtype_with(x, number)); }

}  // namespace

TILEGRAD_REGISTER_OPS(compare, Predicate<Equal>, Predicate<NotEqual>, Predicate<Less>, Predicate<LessEqual>,
                      Predicate<LogicalAnd>, Predicate<LogicalOr>, Predicate<LogicalXor>, Bitwise<BitwiseAnd>,
                      Bitwise<BitwiseOr>, Bitwise<BitwiseXor>, Where);

}  // namespace tilegrad::detail

namespace tilegrad {

using detail::comparand;
using detail::Predicate;

Tensor operator==(const Tensor& a, const Tensor& b) { return run_op(Predicate<detail::Equal>{}, a, b); }
Tensor operator==(const Tensor& a, Number b) { return a == comparand(a, b); }
Tensor operator==(Number a, const Tensor& b) { return comparand(b, a) == b; }

Tensor operator!=(const Tensor& a, const Tensor& b) { return run_op(Predicate<detail::NotEqual>{}, a, b); }
Tensor operator!=(const Tensor& a, Number b) { return a != comparand(a, b); }
Tensor operator!=(Number a, const Tensor& b) { return comparand(b, a) != b; }

Tensor operator<(const Tensor& a, const Tensor& b) { return run_op(Predicate<detail::Less>{}, a, b); }
Tensor operator<(const Tensor& a, Number b) { return a < comparand(a, b); }
Tensor operator<(Number a, const Tensor& b) { return comparand(b, a) < b; }

Tensor operator<=(const Tensor& a, const Tensor& b) { return run_op(Predicate<detail::LessEqual>{}, a, b); }
Tensor operator<=(const Tensor& a, Number b) { return a <= comparand(a, b); }
Tensor operator<=(Number a, const Tensor& b) { return comparand(b, a) <= b; }

Tensor operator>(const Tensor& a, const Tensor& b) { return run_op(Predicate<detail::Less>{}, b, a); }
Tensor operator>(const Tensor& a, Number b) { return a > comparand(a, b); }
Tensor operator>(Number a, const Tensor& b) { return comparand(b, a) > b; }

Tensor operator>=(const Tensor& a, const Tensor& b) { return run_op(Predicate<detail::LessEqual>{}, b, a); }
Tensor operator>=(const Tensor& a, Number b) { return a >= comparand(a, b); }
Tensor operator>=(Number a, const Tensor& b) { return comparand(b, a) >= b; }

Tensor isnan(const Tensor& x) { return run_op(Predicate<detail::NotEqual>{}, x, x); }
Tensor isinf(const Tensor& x) { return abs(x) == detail::infinite; }
Tensor isfinite(const Tensor& x) { return abs(x) < detail::infinite; }

Tensor logical_and(const Tensor& a, const Tensor& b) { return run_op(Predicate<detail::LogicalAnd>{}, a, b); }
Tensor logical_or(const Tensor& a, const Tensor& b) { return run_op(Predicate<detail::LogicalOr>{}, a, b); }
Tensor logical_xor(const Tensor& a, const Tensor& b) { return run_op(Predicate<detail::LogicalXor>{}, a, b); }
Tensor logical_not(const Tensor& x) { return x == 0; }

#define TILEGRAD_BITWISE(sign, Name)                                                             \
    Tensor operator sign(const Tensor& a, const Tensor& b) {                                     \
        return detail::bitwise<detail::Bitwise##Name, detail::Logical##Name>(#sign, a, b);       \
    }                                                                                            \
    Tensor operator sign(const Tensor& a, Number b) { return a sign detail::alternative(a, b); } \
    Tensor operator sign(Number a, const Tensor& b) { return b sign a; }

TILEGRAD_BITWISE(&, And)
TILEGRAD_BITWISE(|, Or)
TILEGRAD_BITWISE(^, Xor)
#undef TILEGRAD_BITWISE

Tensor operator~(const Tensor& x) {
    detail::require_bits("~", x);
    return x.dtype() == DType::Bool ? logical_not(x) : x ^ (x.dtype() == DType::UInt8 ? 255 : -1);
}

Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b) {
    return run_op(detail::Where{}, condition, a, b);
}
Tensor where(const Tensor& condition, const Tensor& a, Number b) {
    return where(condition, a, detail::alternative(a, b));
}
Tensor where(const Tensor& condition, Number a, const Tensor& b) {
    return where(condition, detail::alternative(b, a), b);
}
Tensor where(const Tensor& condition, Number a, Number b) {
    return where(condition, full({}, a, a.is_integer() && b.is_integer() ? DType::Int64 : DType::Float32), b);
}

Tensor Tensor::where(const Tensor& condition, const Tensor& other) const {
    return tilegrad::where(condition, *this, other);
}
Tensor Tensor::where(const Tensor& condition, Number other) const {
    return tilegrad::where(condition, *this, other);
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, Number value) {
    detail::require(mask.dtype() == DType::Bool, "masked_fill",
                    "the mask is {}, but must be bool; compare it with something, as in mask == 0", mask.dtype());
    detail::broadcast_shapes("masked_fill", x.shape(), mask.shape());
    return where(mask, full({}, value, x.dtype()), x);
}

}  // namespace tilegrad
