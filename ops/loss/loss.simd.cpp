// The losses that pair up the elements of an input and a target.
#include "tilegrad/ops/loss/loss.hpp"
#include "tilegrad/framework/device/block.hpp"
#include "tilegrad/ops/elementwise/unary.hpp"

namespace tilegrad::detail {

/// The kernels that add up `Formula` over two rows, without writing its values anywhere.
template <class Formula>
struct LossSums {
    using Sum = double (*)(const View& input, const View& target, double option, double scale);
    Sum float32;
    Sum float64;
};

namespace {

/// For a run whose sum, or a term of it, overflows before it is scaled.
template <class Formula, class T>
[[gnu::cold, gnu::noinline]] double sum_scaled_losses(const T* input, const T* target, std::int64_t count,
                                                      double option, double scale) {
    double total = 0;
    for (std::int64_t i = 0; i < count; ++i)
        total += scale * Formula::at(splat<double>(input[i]), splat<double>(target[i]), splat(option))[0];
    return total;
}

template <class Formula, class T>
[[gnu::flatten]] double sum_losses(const View& input_view, const View& target_view, double option, double scale) {
    // Runs are short so that a float32 sum keeps its precision.
    constexpr std::int64_t run = 32 * lanes<T>;
    const T* input = input_view.data<T>();
    const T* target = target_view.data<T>();
    const std::int64_t count = input_view.shape[0];
    const auto fixed = splat(static_cast<T>(option));
    double total = 0;
    for (std::int64_t i = 0; i < count;) {
        const std::int64_t begin = i;
        const std::int64_t end = count - i < run ? count : i + run;
        Vec<T> sum{};
        for (; i + lanes<T> <= end; i += lanes<T>) sum += Formula::at(load(input + i), load(target + i), fixed);
        if (i < end) {
            const auto last = Formula::at(load_first(input + i, end - i), load_first(target + i, end - i), fixed);
            sum += lane_numbers<T>() < static_cast<T>(end - i) ? last : 0;
            i = end;
        }
        const T part = sum_lanes(sum);
        total += __builtin_isfinite(part)
                     ? scale * part
                     : sum_scaled_losses<Formula>(input + begin, target + begin, end - begin, option, scale);
    }
    return total;
}

}  // namespace

/// The gradient of a loss for its input. `dy` comes last because it is mostly one number.
template <class Formula>
struct LossGradient {
    static constexpr int inputs = 3;
    static constexpr double cost = Formula::cost;
    static auto at(auto input, auto target, auto dy, auto option, auto scale) {
        return dy == 0 ? 0 : Formula::slope(input, target, option) * (dy * scale) * Formula::gain;
    }
};

#define TILEGRAD_LOSS(Formula)                                                                                \
    TILEGRAD_FORMULA(Formula);                                                                                \
    TILEGRAD_FORMULA(LossGradient<Formula>);                                                                  \
    TILEGRAD_KERNELS(LossSums<Formula>) { return {sum_losses<Formula, float>, sum_losses<Formula, double>}; } \
    static_assert(true)

/// What a loss need not state. As in unary.hpp, its `slope` serves vectors and tensors alike. Without a
/// `target_slope` it is a function of input - target.
struct LossFormula {
    static constexpr int inputs = 2;
    static constexpr double cost = 1;
    static constexpr int gain = 1;  ///< The factor that `slope` leaves out, so that it does not overflow.
    static constexpr std::array<const char*, 0> options{};
};

struct SquaredError : LossFormula {
    static constexpr std::string_view name = "mse_loss";
    static constexpr int gain = 4;

    static auto at(auto x, auto target, auto /*option*/) { return (x - target) * (x - target); }
    static auto slope(const auto& x, const auto& target, auto /*option*/) { return 0.5 * x - 0.5 * target; }
};
TILEGRAD_LOSS(SquaredError);

struct AbsoluteError : LossFormula {
    static constexpr std::string_view name = "l1_loss";

    static auto at(auto x, auto target, auto /*option*/) { return abs(x - target); }
    static auto slope(const auto& x, const auto& target, auto /*option*/) { return sign(x - target); }
};
TILEGRAD_LOSS(AbsoluteError);

struct HuberError : LossFormula {
    static constexpr std::string_view name = "huber_loss";
    static constexpr std::array options = {"delta"};

    static auto at(auto x, auto target, auto delta) {
        const auto half = abs(0.5 * x - 0.5 * target);
        return 2 * (2 * half < delta ? half * half : delta * (half - 0.25 * delta));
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

    static auto at(auto x, auto target, auto beta) {
        const auto distance = abs(x - target);
        return distance < beta ? 0.5 * distance * (distance / beta) : distance - 0.5 * beta;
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

    static auto at(auto x, auto target, auto /*option*/) {
        const auto share = x > 0 ? 1 - target : -target;
        return (share == 0 ? 0 : x * share) + log1p(exp(-abs(x)));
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

    static auto floored(auto logarithm) { return where(logarithm < -100, -100, logarithm); }
    static auto at(auto x, auto target, auto /*option*/) {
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

#ifdef TILEGRAD_SIMD_BASELINE
#include <cmath>

#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/device/launch.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail {
namespace {

void require_paired(std::string_view op, const Tensor& input, const Tensor& target) {
    require(input.shape() == target.shape(), op,
            "the input has shape {} and the target {}, but they must be equal; {}", input.shape(), target.shape(),
            input.numel() == target.numel() ? "if only axes of length 1 differ, use reshape(target, input.shape())"
                                            : "to repeat the target, use broadcast_to(target, input.shape())");
}

template <class Formula>
struct PairedLoss {
    static constexpr std::string_view name = Formula::name;
    static constexpr Saves saves = save::inputs;
    Reduction reduction;
    double option = 0;

    double scale(const Tensor& input) const {
        return reduction == Reduction::Mean ? 1 / static_cast<double>(input.numel()) : 1;
    }

    Tensor forward(const Tensor& input, const Tensor& target) const {
        require_paired(name, input, target);
        if (reduction == Reduction::None) return map<Formula>(name, {.constants = {option}}, input, target);
        const DType dtype = floating_dtype(promote(input.dtype(), target.dtype()));
        const Ints order = memory_order(input.shape(), input.strides());
        const DType computed = fits_float32(option) ? compute_dtype(dtype) : DType::Float64;
        const Tensor inputs = flat_view(dense_in(input, order, computed));
        const Tensor targets = flat_view(dense_in(target, order, computed));
        const Tensor total = new_tensor(name, {}, DType::Float64);
        const auto& table = kernels<LossSums<Formula>>();
        launch({.name = name,
                .space = {{.length = inputs.numel(), .grain = 256, .summed = true}},
                .operands = {reads(inputs), reads(targets), sums(total)},
                .cost = Formula::cost},
               [sum = computed == DType::Float64 ? table.float64 : table.float32, fixed = option,
                factor = scale(input)](const Block& block) {
                   double& result = *block.views[2].data<double>();
                   result = (block.first ? 0 : result) + sum(block.views[0], block.views[1], fixed, factor);
                   if (std::isinf(factor)) result = std::nan("");  // the mean of nothing
               });
        return converted(total, dtype);
    }

    void backward(BackwardStep& step) const {
        const Tensor& input = step.input(0);
        const Tensor& target = step.input(1);
        const double factor = scale(input);
        const auto chained = [&](const Tensor& slope) {
            return weighted(widened(step.dy()) * (factor * Formula::gain), slope);
        };
        const auto wide = [&](const Tensor& x) { return fits_float32(option) ? widened(x) : x.to(DType::Float64); };
        const auto input_gradient = [&] {
            if (step.is_recorded()) return chained(Formula::slope(wide(input), wide(target), option));
            return map<LossGradient<Formula>>(name, {.constants = {option, factor}}, input, target, step.dy());
        };
        if (step.needs(0)) step.give(0, input_gradient());
        if (!step.needs(1)) return;
        if constexpr (requires { Formula::target_slope(input); }) {
            step.give(1, chained(Formula::target_slope(widened(input))));
        } else {
            step.give(1, -input_gradient());
        }
    }

    Attributes attributes() const {
        Attributes named = named_options<Formula>({option});
        named.push_back({"reduction", std::string(to_string(reduction))});
        return named;
    }

    static Samples samples() {
        Samples all;
        for (const Reduction mode : {Reduction::None, Reduction::Mean, Reduction::Sum}) {
            all.push_back({[mode](const Tensors& x) { return run_op(PairedLoss{mode, 0.3}, x[0], x[1]); },
                           {sample_between(0.1, 0.9, {2, 3, 5}), sample_between(0, 1, {2, 3, 5})}});
        }
        return all;
    }
};

template <class Formula>
Tensor paired_loss(const Tensor& input, const Tensor& target, Reduction reduction, double option = 0) {
    // Rearranged here, the target is saved that way too, and the backward pass need not do it again.
    const bool rearrange = input.defined() && target.defined() && input.rank() > 2 &&
                           input.shape() == target.shape() && input.layout() != target.layout();
    return run_op(PairedLoss<Formula>{reduction, option}, input, rearrange ? target.to(input.layout()) : target);
}

template <class Formula>
Tensor binary_entropy(const Tensor& input, const Tensor& target, const BinaryCrossEntropyOptions& options) {
    if (!options.weight.defined() && !options.pos_weight.defined()) {
        return paired_loss<Formula>(input, target, options.reduction);
    }
    require_paired(Formula::name, input, target);
    DType dtype = floating_dtype(promote(input.dtype(), target.dtype()));
    const auto fitted = [&](std::string_view role, const Tensor& weight) {
        require(broadcast_shapes(Formula::name, input.shape(), weight.shape()) == input.shape(), Formula::name,
                "the {} has shape {}, which does not broadcast to the input's {}", role, weight.shape(),
                input.shape());
        if (weight.rank() > 0) dtype = promote(dtype, weight.dtype());
        return weight;
    };
    const Tensor x = input.to(compute_dtype(dtype));
    const Tensor shares = target.to(x.dtype());
    const auto losses_for = [&](const Tensor& labels) {
        return run_op(PairedLoss<Formula>{Reduction::None}, x, broadcast_to(labels, x.shape()));
    };
    Tensor losses = options.pos_weight.defined() ? weighted(shares * fitted("pos_weight", options.pos_weight),
                                                            losses_for(ones({}, x.dtype()))) +
                                                       weighted(1 - shares, losses_for(zeros({}, x.dtype())))
                                                 : losses_for(shares);
    if (options.weight.defined()) losses = weighted(fitted("weight", options.weight), losses);
    return reduce_losses(losses, options.reduction).to(dtype);
}

}  // namespace

Tensor reduce_losses(const Tensor& losses, Reduction reduction) {
    if (reduction == Reduction::None) return losses;
    return reduction == Reduction::Mean ? mean(losses) : sum(losses);
}

TILEGRAD_REGISTER_OPS(loss, PairedLoss<SquaredError>, PairedLoss<AbsoluteError>, PairedLoss<HuberError>,
                      PairedLoss<SmoothAbsoluteError>, PairedLoss<LogitEntropy>, PairedLoss<BinaryEntropy>);

}  // namespace tilegrad::detail

namespace tilegrad {

std::string_view to_string(Reduction reduction) {
    if (reduction == Reduction::None) return "none";
    return reduction == Reduction::Mean ? "mean" : "sum";
}

Tensor mse_loss(const Tensor& input, const Tensor& target, Reduction reduction) {
    return detail::paired_loss<detail::SquaredError>(input, target, reduction);
}

Tensor l1_loss(const Tensor& input, const Tensor& target, Reduction reduction) {
    return detail::paired_loss<detail::AbsoluteError>(input, target, reduction);
}

Tensor huber_loss(const Tensor& input, const Tensor& target, Reduction reduction, double delta) {
    detail::require(delta > 0, "huber_loss", "delta is {}, but must be positive", delta);
    return detail::paired_loss<detail::HuberError>(input, target, reduction, delta);
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, Reduction reduction, double beta) {
    detail::require(beta >= 0, "smooth_l1_loss", "beta is {}, but must not be negative", beta);
    detail::require_paired("smooth_l1_loss", input, target);
    return beta == 0 ? l1_loss(input, target, reduction)
                     : detail::paired_loss<detail::SmoothAbsoluteError>(input, target, reduction, beta);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BinaryCrossEntropyOptions& options) {
    return detail::binary_entropy<detail::LogitEntropy>(logits, target, options);
}

Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target,
                            const BinaryCrossEntropyOptions& options) {
    detail::require_everywhere(logical_and(probabilities >= 0, probabilities <= 1), detail::BinaryEntropy::name,
                               "an input is not in [0, 1]; for logits, use binary_cross_entropy_with_logits");
    return detail::binary_entropy<detail::BinaryEntropy>(probabilities, target, options);
}

Tensor kl_div(const Tensor& log_probabilities, const Tensor& target, Reduction reduction) {
    detail::require_paired("kl_div", log_probabilities, target);
    const Tensor shares = detail::widened(target);
    const Tensor impossible = shares == 0;
    const Tensor log_ratio =
        log(where(impossible, 1, shares)) - where(impossible, 0, detail::widened(log_probabilities));
    return detail::reduce_losses(shares * log_ratio, reduction)
        .to(detail::floating_dtype(promote(log_probabilities.dtype(), target.dtype())));
}

}  // namespace tilegrad
#endif
