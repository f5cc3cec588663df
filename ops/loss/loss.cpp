// The losses that pair up the elements of an input and a target.
#include "tilegrad/ops/loss/loss.hpp"

#include "tilegrad/autograd/autocast.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/primitives/call.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/loss/loss_formulas.hpp"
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
        const DType dtype = floating_dtype(promote(input.dtype(), target.dtype()));
        if (needs_composed_ops())
            return reduce_losses(Formula::at(widened(input), widened(target), option), reduction).to(dtype);
        if (reduction == Reduction::None) return map<Formula>(name, {.constants = {option}}, input, target);
        const Ints order = memory_order(input.shape(), input.strides());
        const DType computed = fits_float32(option) ? compute_dtype(dtype) : DType::Float64;
        const Tensor inputs = flat_view(dense_in(input, order, computed));
        const Tensor targets = flat_view(dense_in(target, order, computed));
        const Tensor total = new_tensor(name, {}, DType::Float64);
        const primitive::Map terms{&formula_of<Formula>, computed, {option}};
        submit(name, primitive::Reduce{.scale = scale(input), .terms = terms}, {inputs, targets}, {total});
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

struct FocalLossSamples {
    static constexpr std::string_view name = "sigmoid_focal_loss";
    static Samples samples() {
        return {{[](const Tensors& x) { return sigmoid_focal_loss(x[0], x[1]); },
                 {sample_values({2, 3, 4}), randint(0, 2, {2, 3, 4})}}};
    }
};

TILEGRAD_REGISTER_OPS(loss, PairedLoss<SquaredError>, PairedLoss<AbsoluteError>, PairedLoss<HuberError>,
                      PairedLoss<SmoothAbsoluteError>, PairedLoss<LogitEntropy>, PairedLoss<BinaryEntropy>,
                      FocalLossSamples);

}  // namespace tilegrad::detail

namespace tilegrad {

std::string_view to_string(Reduction reduction) {
    if (reduction == Reduction::None) return "none";
    return reduction == Reduction::Mean ? "mean" : "sum";
}

Tensor mse_loss(const Tensor& input, const Tensor& target, Reduction reduction) {
    return detail::paired_loss<detail::SquaredError>(detail::autocast_wide(input), target, reduction);
}

Tensor l1_loss(const Tensor& input, const Tensor& target, Reduction reduction) {
    return detail::paired_loss<detail::AbsoluteError>(detail::autocast_wide(input), target, reduction);
}

Tensor huber_loss(const Tensor& input, const Tensor& target, Reduction reduction, double delta) {
    detail::require(delta > 0, "huber_loss", "delta is {}, but must be positive", delta);
    return detail::paired_loss<detail::HuberError>(detail::autocast_wide(input), target, reduction, delta);
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, Reduction reduction, double beta) {
    detail::require(beta >= 0, "smooth_l1_loss", "beta is {}, but must not be negative", beta);
    detail::require_paired("smooth_l1_loss", input, target);
    return beta == 0 ? l1_loss(input, target, reduction)
                     : detail::paired_loss<detail::SmoothAbsoluteError>(detail::autocast_wide(input), target,
                                                                        reduction, beta);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BinaryCrossEntropyOptions& options) {
    return detail::binary_entropy<detail::LogitEntropy>(detail::autocast_wide(logits), target, options);
}

Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target,
                            const BinaryCrossEntropyOptions& options) {
    detail::require_everywhere(logical_and(probabilities >= 0, probabilities <= 1), detail::BinaryEntropy::name,
                               "an input is not in [0, 1]; for logits, use binary_cross_entropy_with_logits");
    return detail::binary_entropy<detail::BinaryEntropy>(detail::autocast_wide(probabilities), target, options);
}

Tensor kl_div(const Tensor& log_probabilities, const Tensor& target, Reduction reduction) {
    detail::require_paired("kl_div", log_probabilities, target);
    if (detail::autocast_dtype() && size_of(target.dtype()) == 2)
        return kl_div(log_probabilities, target.to(DType::Float32), reduction);
    const Tensor shares = detail::widened(target);
    const Tensor impossible = shares == 0;
    const Tensor log_ratio =
        log(where(impossible, 1, shares)) - where(impossible, 0, detail::widened(log_probabilities));
    return detail::reduce_losses(shares * log_ratio, reduction)
        .to(detail::floating_dtype(promote(log_probabilities.dtype(), target.dtype())));
}

Tensor sigmoid_focal_loss(const Tensor& logits, const Tensor& target, const FocalLossOptions& options) {
    constexpr std::string_view op = "sigmoid_focal_loss";
    detail::require_paired(op, logits, target);
    detail::require(options.alpha <= 1 && options.gamma >= 0, op,
                    "alpha is {} and gamma {}; expected an alpha of at most 1, and a gamma of 0 or more",
                    options.alpha, options.gamma);
    const DType dtype = detail::floating_dtype(promote(detail::autocast_wide(logits).dtype(), target.dtype()));
    const Tensor x = logits.to(detail::compute_dtype(dtype));
    const Tensor t = target.to(x.dtype());
    const Tensor mistake = t * sigmoid(-x) + (1 - t) * sigmoid(x);
    // Below a gamma of 1, the power's slope at 0 is infinite.
    const Tensor is_right = mistake == 0;
    const Tensor focus =
        where(is_right, options.gamma == 0 ? 1 : 0, pow(where(is_right, 1, mistake), options.gamma));
    Tensor losses = detail::weighted(focus, binary_cross_entropy_with_logits(x, t, {.reduction = Reduction::None}));
    if (options.alpha >= 0) losses = losses * (options.alpha * t + (1 - options.alpha) * (1 - t));
    return detail::reduce_losses(losses, options.reduction).to(dtype);
}

}  // namespace tilegrad
