// The losses that pair up the elements of an input and a target.
#include "tilegrad/ops/loss.hpp"
#include "tilegrad/framework/device/block.hpp"
#include "tilegrad/ops/unary.hpp"

namespace tilegrad::detail {

/// The kernels that add up `Formula` over two rows, without writing its values anywhere.
template <class Formula>
struct LossSums {
    using Sum = double (*)(const View& input, const View& target, double option);
    Sum float32;
    Sum float64;
};

namespace {

template <class Formula, class T>
[[gnu::flatten]] double sum_losses(const View& input_view, const View& target_view, double option) {
    // Runs are short so that a float32 sum keeps its precision.
    constexpr std::int64_t run = 32 * lanes<T>;
    const T* input = input_view.data<T>();
    const T* target = target_view.data<T>();
    const std::int64_t count = input_view.shape[0];
    const auto fixed = splat(static_cast<T>(option));
    double total = 0;
    for (std::int64_t i = 0; i < count;) {
        const std::int64_t end = count - i < run ? count : i + run;
        Vec<T> sum{};
        for (; i + lanes<T> <= end; i += lanes<T>) sum += Formula::at(load(input + i), load(target + i), fixed);
        if (i < end) {
            const auto last = Formula::at(load_first(input + i, end - i), load_first(target + i, end - i), fixed);
            sum += lane_numbers<T>() < static_cast<T>(end - i) ? last : 0;
            i = end;
        }
        total += sum_lanes(sum);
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
        return Formula::slope(input, target, option) * (dy * scale);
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
    static constexpr std::array<const char*, 0> options{};
};

struct SquaredError : LossFormula {
    static constexpr std::string_view name = "mse_loss";

    static auto at(auto x, auto target, auto /*option*/) { return (x - target) * (x - target); }
    static auto slope(const auto& x, const auto& target, auto /*option*/) { return 2 * (x - target); }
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
        const auto distance = abs(x - target);
        return distance < delta ? 0.5 * distance * distance : delta * (distance - 0.5 * delta);
    }
    static auto slope(const auto& x, const auto& target, auto delta) {
        const auto error = x - target;
        return where(abs(error) > delta, sign(error) * delta, error);
    }
};
TILEGRAD_LOSS(HuberError);

struct LogitEntropy : LossFormula {
    static constexpr std::string_view name = "binary_cross_entropy_with_logits";
    static constexpr double cost = 8;

    static auto at(auto x, auto target, auto /*option*/) {
        return x * (x > 0 ? 1 - target : -target) + log1p(exp(-abs(x)));
    }
    static auto slope(const auto& x, const auto& target, auto /*option*/) { return sigmoid(x) - target; }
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
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/device/launch.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/ops/reduce.hpp"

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
        const Tensor inputs = flat_view(dense_in(input, order, compute_dtype(dtype)));
        const Tensor targets = flat_view(dense_in(target, order, compute_dtype(dtype)));
        const Tensor total = new_tensor(name, {}, DType::Float64);
        const auto& table = kernels<LossSums<Formula>>();
        launch({.name = name,
                .space = {{.length = inputs.numel(), .grain = 256, .summed = true}},
                .operands = {reads(inputs), reads(targets), sums(total)},
                .cost = Formula::cost},
               [sum = dtype == DType::Float64 ? table.float64 : table.float32, fixed = option,
                factor = scale(input)](const Block& block) {
                   double& result = *block.views[2].data<double>();
                   result = (block.first ? 0 : result) + factor * sum(block.views[0], block.views[1], fixed);
               });
        return converted(total, dtype);
    }

    void backward(BackwardStep& step) const {
        const Tensor& input = step.input(0);
        const Tensor& target = step.input(1);
        const double factor = scale(input);
        const auto input_gradient = [&] {
            if (step.is_recorded())
                return Formula::slope(widened(input), widened(target), option) * (widened(step.dy()) * factor);
            return map<LossGradient<Formula>>(name, {.constants = {option, factor}}, input, target, step.dy());
        };
        if (step.needs(0)) step.give(0, input_gradient());
        if (!step.needs(1)) return;
        if constexpr (requires { Formula::target_slope(input); }) {
            step.give(1, Formula::target_slope(widened(input)) * (widened(step.dy()) * factor));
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

/// `log_positive` gives the logarithm of the predicted probability.
template <class Formula>
Tensor binary_entropy(const Tensor& input, const Tensor& target, const BinaryCrossEntropyOptions& options,
                      Tensor (*log_positive)(const Tensor&)) {
    if (!options.weight.defined() && !options.pos_weight.defined()) {
        return paired_loss<Formula>(input, target, options.reduction);
    }
    const auto fitted = [&](std::string_view role, const Tensor& weight) {
        require(broadcast_shapes(Formula::name, input.shape(), weight.shape()) == input.shape(), Formula::name,
                "the {} has shape {}, which does not broadcast to the input's {}", role, weight.shape(),
                input.shape());
        return weight;
    };
    Tensor losses = paired_loss<Formula>(input, target, Reduction::None);
    if (options.pos_weight.defined()) {
        losses = losses + log_positive(input) * target * (1.0 - fitted("pos_weight", options.pos_weight));
    }
    if (options.weight.defined()) losses = losses * fitted("weight", options.weight);
    return reduce_losses(losses, options.reduction);
}

}  // namespace

Tensor reduce_losses(const Tensor& losses, Reduction reduction) {
    if (reduction == Reduction::None) return losses;
    return reduction == Reduction::Mean ? mean(losses) : sum(losses);
}

TILEGRAD_REGISTER_OPS(loss, PairedLoss<SquaredError>, PairedLoss<AbsoluteError>, PairedLoss<HuberError>,
                      PairedLoss<LogitEntropy>, PairedLoss<BinaryEntropy>);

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
    return beta == 0 ? l1_loss(input, target, reduction) : huber_loss(input, target, reduction, beta) / beta;
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BinaryCrossEntropyOptions& options) {
    return detail::binary_entropy<detail::LogitEntropy>(logits, target, options, log_sigmoid);
}

Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target,
                            const BinaryCrossEntropyOptions& options) {
    detail::require_everywhere(logical_and(probabilities >= 0, probabilities <= 1), detail::BinaryEntropy::name,
                               "an input is not in [0, 1]; for logits, use binary_cross_entropy_with_logits");
    return detail::binary_entropy<detail::BinaryEntropy>(probabilities, target, options,
                                                         [](const Tensor& x) { return clamp(log(x), -100); });
}

Tensor kl_div(const Tensor& log_probabilities, const Tensor& target, Reduction reduction) {
    detail::require_paired("kl_div", log_probabilities, target);
    const Tensor impossible = target == 0;
    const Tensor log_ratio = log(where(impossible, 1, target)) - where(impossible, 0, log_probabilities);
    return detail::reduce_losses(target * log_ratio, reduction);
}

}  // namespace tilegrad
#endif
