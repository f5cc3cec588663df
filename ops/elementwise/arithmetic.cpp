#include "tilegrad/ops/elementwise/arithmetic.hpp"

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/ops/elementwise/arithmetic_formulas.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/strong_zeros.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"

namespace tilegrad {
namespace detail {
namespace {

Tensor away_from_zero(const Shape& shape) { return rand(shape, DType::Float64) + 0.5; }

template <class Op>
Samples binary_samples() {
    const auto call = [](const Tensors& x) { return run_op(Op{}, x[0], x[1]); };
    return {{call, {randn({2, 3, 4, 5}, DType::Float64), away_from_zero({2, 3, 4, 5})}},
            {call, {randn({2, 1, 5}, DType::Float64), away_from_zero({3, 1})}}};
}

/// What the ops on two tensors share.
struct BinaryOp {
    bool broadcasts = false;

    template <class Formula>
    Tensor apply(std::string_view name, const Tensor& a, const Tensor& b) {
        broadcasts = a.shape() != b.shape();
        return map<Formula>(name, {}, a, b);
    }
    void give_summed(BackwardStep& step, int input, Tensor&& gradient) const {
        step.give(input, broadcasts ? sum_to(gradient, step.input_shape(input)) : std::move(gradient));
    }
    /// dy, or a copy of it in `wide`: terms that are summed may overflow 16 bits where their sum does not.
    const Tensor& upstream(const BackwardStep& step, Tensor& wide) const {
        return broadcasts ? wide = step.dy().to(compute_dtype(step.dy().dtype())) : step.dy();
    }
};

struct Add : BinaryOp {
    static constexpr std::string_view name = "add";
    static constexpr Saves saves = save::nothing;
    bool masks = false;

    Tensor forward(const Tensor& a, const Tensor& b) {
        return masks ? apply<MaskedPlus>(name, a, b) : apply<Plus>(name, a, b);
    }
    void backward(BackwardStep& step) const {
        const Tensor& dy = step.dy();
        if (step.needs(0)) give_summed(step, 0, Tensor(dy));
        if (step.needs(1)) give_summed(step, 1, Tensor(dy));
    }
    static Samples samples() { return binary_samples<Add>(); }
};

struct Subtract : BinaryOp {
    static constexpr std::string_view name = "subtract";
    static constexpr Saves saves = save::nothing;

    Tensor forward(const Tensor& a, const Tensor& b) {
        require(a.dtype() != DType::Bool || b.dtype() != DType::Bool, name,
                "both sides are bool; expected numbers, as from .to(DType::Int64)");
        return apply<Minus>(name, a, b);
    }
    void backward(BackwardStep& step) const {
        if (step.needs(0)) give_summed(step, 0, Tensor(step.dy()));
        if (step.needs(1)) step.give(1, -sum_to(step.dy(), step.input_shape(1)));
    }
    static Samples samples() { return binary_samples<Subtract>(); }
};

struct Multiply : BinaryOp {
    static constexpr std::string_view name = "multiply";
    static constexpr Saves saves = save::inputs;
    StrongZeros zeros;

    Tensor forward(const Tensor& a, const Tensor& b) {
        if (!zeros.first) return apply<Times>(name, a, b);
        return zeros.second ? apply<StrongTimes<true>>(name, a, b) : apply<StrongTimes<false>>(name, a, b);
    }
    void backward(BackwardStep& step) const {
        Tensor wide;
        const Tensor& dy = upstream(step, wide);
        const auto times = [&](const Tensor& factor, bool is_strong) {
            if (step.is_recorded() || is_strong) return multiply(dy, factor, {true, is_strong});
            return map<StrongTimes<false>>(name, {}, dy, factor);
        };
        if (step.needs(0)) give_summed(step, 0, times(step.input(1), zeros.second));
        if (step.needs(1)) give_summed(step, 1, times(step.input(0), zeros.first));
    }
    static Samples samples() { return binary_samples<Multiply>(); }
};

/// `DivisorGradient` as a chain of ops.
Tensor divisor_gradient(const Tensor& dy, const Tensor& quotient, const Tensor& b) {
    const Tensor wide = dy.to(compute_dtype(dy.dtype()));
    return zero_where_unused(-(wide / b) * quotient, dy, logical_and(b == 0, isinf(quotient.detach())));
}

struct Divide : BinaryOp {
    static constexpr std::string_view name = "divide";
    static constexpr Saves saves = save::inputs;

    Tensor forward(const Tensor& a, const Tensor& b) { return apply<Over>(name, a, b); }
    void backward(BackwardStep& step) const {
        Tensor wide;
        const Tensor& dy = upstream(step, wide);
        const Tensor& b = step.input(1);
        if (step.needs(0)) {
            give_summed(
                step, 0,
                step.is_recorded() ? zero_where_unused(dy / b, dy) : map<DividendGradient>(name, {}, dy, b));
        }
        if (!step.needs(1)) return;
        const Tensor& a = step.input(0);
        give_summed(step, 1,
                    step.is_recorded() ? divisor_gradient(dy, a.to(compute_dtype(dy.dtype())) / b, b)
                                       : map<DivisorGradient>(name, {}, dy, b, a));
    }
    static Samples samples() { return binary_samples<Divide>(); }
};

/// The part that the ops on a floating tensor and a number share.
template <class Op, class Formula>
struct NumberOp {
    static constexpr Saves saves = save::nothing;
    double value;

    Tensor forward(const Tensor& x) const { return map<Formula>(Op::name, {.constants = {value}}, x); }
    Attributes attributes() const { return {{"value", value}}; }
    static Samples samples() {
        return {{[](const Tensors& x) { return run_op(Op{{-1.75}}, x[0]); }, {away_from_zero({2, 3, 7})}}};
    }
};

struct AddNumber : NumberOp<AddNumber, WithConstant<Plus>> {
    static constexpr std::string_view name = "add_number";
    static void backward(BackwardStep& step) { step.give(0, step.dy()); }
};

struct SubtractFromNumber : NumberOp<SubtractFromNumber, ConstantMinus> {
    static constexpr std::string_view name = "subtract_from_number";
    static void backward(BackwardStep& step) { step.give(0, -step.dy()); }
};

struct MultiplyByNumber : NumberOp<MultiplyByNumber, WithConstant<Times>> {
    static constexpr std::string_view name = "multiply_by_number";
    void backward(BackwardStep& step) const { step.give(0, step.dy() * value); }
};

struct DivideByNumber : NumberOp<DivideByNumber, WithConstant<Over>> {
    static constexpr std::string_view name = "divide_by_number";
    void backward(BackwardStep& step) const { step.give(0, step.dy() / value); }
};

struct DivideNumber : NumberOp<DivideNumber, ConstantOver> {
    static constexpr std::string_view name = "divide_number";
    static constexpr Saves saves = save::inputs;
    void backward(BackwardStep& step) const {
        const Tensor& x = step.input();
        const DType dtype = fits_float32(value) ? compute_dtype(x.dtype()) : DType::Float64;
        step.give(0, step.is_recorded() ? divisor_gradient(step.dy(), value / x.to(dtype), x)
                                        : map<NumberDivisorGradient>(name, {.constants = {value}}, step.dy(), x));
    }
};

bool stays_integral(const Tensor& x, Number number) {
    return number.is_integer() && x.defined() && !is_floating(x.dtype());
}

/// A 0-D tensor, so that it does not widen the other side.
Tensor integer_operand(const Tensor& x, Number number) {
    return full({}, number, x.dtype() == DType::Bool ? DType::Int64 : x.dtype());
}

}  // namespace

Tensor multiply(const Tensor& a, const Tensor& b, StrongZeros zeros) {
    return zeros.second && !zeros.first ? multiply(b, a, {.first = true}) : run_op(Multiply{.zeros = zeros}, a, b);
}

Tensor add_mask(const Tensor& scores, const Tensor& mask) { return run_op(Add{.masks = true}, scores, mask); }

TILEGRAD_REGISTER_OPS(arithmetic, Add, Subtract, Multiply, Divide, AddNumber, SubtractFromNumber, MultiplyByNumber,
                      DivideByNumber, DivideNumber);

}  // namespace detail

using detail::integer_operand;
using detail::stays_integral;

Tensor operator+(const Tensor& a, const Tensor& b) { return run_op(detail::Add{}, a, b); }
Tensor operator+(const Tensor& a, Number b) {
    return stays_integral(a, b) ? a + integer_operand(a, b) : run_op(detail::AddNumber{{b.real()}}, a);
}
Tensor operator+(Number a, const Tensor& b) { return b + a; }

Tensor operator-(const Tensor& a, const Tensor& b) { return run_op(detail::Subtract{}, a, b); }
Tensor operator-(const Tensor& a, Number b) {
    return stays_integral(a, b) ? a - integer_operand(a, b) : a + -b.real();
}
Tensor operator-(Number a, const Tensor& b) {
    return stays_integral(b, a) ? integer_operand(b, a) - b : run_op(detail::SubtractFromNumber{{a.real()}}, b);
}

Tensor operator*(const Tensor& a, const Tensor& b) { return run_op(detail::Multiply{}, a, b); }
Tensor operator*(const Tensor& a, Number b) {
    return stays_integral(a, b) ? a * integer_operand(a, b) : run_op(detail::MultiplyByNumber{{b.real()}}, a);
}
Tensor operator*(Number a, const Tensor& b) { return b * a; }

Tensor operator/(const Tensor& a, const Tensor& b) { return run_op(detail::Divide{}, a, b); }
Tensor operator/(const Tensor& a, Number b) { return run_op(detail::DivideByNumber{{b.real()}}, a); }
Tensor operator/(Number a, const Tensor& b) { return run_op(detail::DivideNumber{{a.real()}}, b); }

Tensor operator-(const Tensor& x) { return x * -1; }

}  // namespace tilegrad
