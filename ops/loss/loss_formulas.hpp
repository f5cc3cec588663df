// The losses that pair up the elements of an input and a target, each with its slope.
#pragma once

#include "tilegrad/ops/elementwise/unary.hpp"

namespace tilegrad::detail {

/// The gradient of a loss for its input. `dy` comes last because it is mostly one number.
template <class F>
struct LossGradient {
    static constexpr int inputs = 3;
    static constexpr double cost = F::cost;
    static auto at(auto input, auto target, auto dy, auto option, auto scale) {
        return where(dy == 0, 0, F::slope(input, target, option) * (dy * scale) * F::gain);
    }
};

#define TILEGRAD_LOSS(F) \
    TILEGRAD_FORMULA(F); \
    TILEGRAD_FORMULA(LossGradient<F>)

/// What a loss need not state. As in unary.hpp, its `slope` serves formulas and tensors alike. Without a
/// `target_slope` it is a function of input - target.
struct LossFormula {
    static constexpr int inputs = 2;
    static constexpr bool summed = true;
    static constexpr double cost = 1;
    static constexpr int gain = 1;  ///< The factor that `slope` leaves out, so that it does not overflow.
    static constexpr std::array<const char*, 0> options{};
};

struct SquaredError : LossFormula {
    static constexpr std::string_view name = "mse_loss";
    static constexpr int gain = 4;

    static auto at(const auto& x, const auto& target, auto /*option*/) { return (x - target) * (x - target); }
    static auto slope(const auto& x, const auto& target, auto /*option*/) { return 0.5 * x - 0.5 * target; }
};
TILEGRAD_LOSS(SquaredError);

struct AbsoluteError : LossFormula {
    static constexpr std::string_view name = "l1_loss";

    static auto at(const auto& x, const auto& target, auto /*option*/) { return abs(x - target); }
    static auto slope(const auto& x, const auto& target, auto /*option*/) { return sign(x - target); }
};
TILEGRAD_LOSS(AbsoluteError);

struct HuberError : LossFormula {
    static constexpr std::string_view name = "huber_loss";
    static constexpr std::array options = {"delta"};

    static auto at(const auto& x, const auto& target, auto delta) {
        const auto half = abs(0.5 * x - 0.5 * target);
        return 2 * where(2 * half < delta, half * half, delta * (half - 0.25 * delta));
    }
    static auto slope(const auto& x, const auto& target, auto delta) {
        const auto error = x - target;
        return where(abs(error) > delta, sign(error) * delta, error);
    }
};
TILEGRAD_LOSS(HuberError);

/// `HuberError` over its delta, which alone may be out of range.
struct SmoothAbsoluteError : LossFormula {
    static constexpr std::string_view name = "smooth_l1_loss";
    static constexpr std::array options = {"beta"};

    static auto at(const auto& x, const auto& target, auto beta) {
        const auto distance = abs(x - target);
        return where(distance < beta, 0.5 * distance * (distance / beta), distance - 0.5 * beta);
    }
    static auto slope(const auto& x, const auto& target, auto beta) {
        const auto error = x - target;
        return where(abs(error) > beta, sign(error), error / beta);
    }
};
TILEGRAD_LOSS(SmoothAbsoluteError);

struct LogitEntropy : LossFormula {
    static constexpr std::string_view name = "binary_cross_entropy_with_logits";
    static constexpr double cost = 8;

    static auto at(const auto& x, const auto& target, auto /*option*/) {
        const auto share = where(x > 0, 1 - target, -target);
        return where(share == 0, 0, x * share) + log1p(exp(-abs(x)));
    }
    static auto slope(const auto& x, const auto& target, auto /*option*/) {
        // Only the smaller of sigmoid(x) and 1 - sigmoid(x) is exact.
        const auto smaller = sigmoid(where(x > 0, -x, x));
        return where(x > 0, (1 - target) - smaller, smaller - target);
    }
    static Tensor target_slope(const Tensor& x) { return -x; }
};
TILEGRAD_LOSS(LogitEntropy);

struct BinaryEntropy : LossFormula {
    static constexpr std::string_view name = "binary_cross_entropy";
    static constexpr double cost = 8;

    static auto floored(const auto& logarithm) { return where(logarithm < -100, -100, logarithm); }
    static auto at(const auto& x, const auto& target, auto /*option*/) {
        return (target - 1) * floored(log1p(-x)) - target * floored(log(x));
    }
    static auto slope(const auto& x, const auto& target, auto /*option*/) {
        const auto variance = x * (1 - x);
        const auto least = constant(x, 1e-12);
        return (x - target) / where(variance < least, least, variance);
    }
    static Tensor target_slope(const Tensor& x) { return clamp(log1p(-x), -100) - clamp(log(x), -100); }
};
TILEGRAD_LOSS(BinaryEntropy);

}  // namespace tilegrad::detail
