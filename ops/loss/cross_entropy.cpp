// The losses over classes: cross_entropy and nll_loss.
#include "tilegrad/autograd/autocast.hpp"
#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/ops/common/folding.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/strong_zeros.hpp"
#include "tilegrad/ops/indexing/indexing.hpp"
#include "tilegrad/ops/loss/loss.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"
#include "tilegrad/ops/reduction/softmax.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail {
namespace {

int class_axis(const Tensor& scores) { return scores.rank() == 1 ? 0 : 1; }

/// The likeliest cure for a target that does not fit. `labels` is the shape that labels would have.
std::string target_cure(const Tensor& scores, const Tensor& target, const Shape& labels) {
    const int axis = class_axis(scores);
    if (target.shape() == labels) return ". For labels, use target.to(DType::Int64)";
    if (target.shape() == scores.shape()) return fmt::format(". For one-hot targets, use argmax(target, {})", axis);
    if (target.shape() == reduced_shape(scores.shape(), {axis}, true)) {
        return fmt::format(". Use squeeze(target, {})", axis);
    }
    if (target.shape() == reduced_shape(scores.shape(), {scores.rank() - 1}, false)) {
        return scores.rank() == 3 ? ". If the classes come last, use transpose(input, 1, 2)"
                                  : ". If the classes come last, permute them to axis 1";
    }
    return "";
}

void check_call(std::string_view op, const Tensor& scores, const Tensor& target,
                const CrossEntropyOptions& options) {
    require(is_floating(scores.dtype()) || !is_floating(target.dtype()), op,
            "the input is {} and the target {}; the scores come first, and the labels second", scores.dtype(),
            target.dtype());
    require_floating(op, "input", scores);
    require(scores.rank() >= 1 && scores.size(class_axis(scores)) > 0, op,
            "the input has shape {}, but must be (C), (N, C) or (N, C, ...), with at least one class",
            scores.shape());
    const int axis = class_axis(scores);
    const Shape labels = reduced_shape(scores.shape(), {axis}, false);
    const bool fits = is_floating(target.dtype()) ? target.shape() == scores.shape()
                                                  : target.dtype() != DType::Bool && target.shape() == labels;
    if (!fits) {
        fail(op,
             "the target is {} of shape {}, but an input of shape {}, with its classes on axis {}, takes integer "
             "labels of shape {} or floating probabilities of its own shape{}",
             target.dtype(), target.shape(), scores.shape(), axis, labels, target_cure(scores, target, labels));
    }
    if (options.weight.defined()) {
        require(options.weight.shape() == Shape{scores.size(axis)}, op,
                "the weight has shape {}, but must have one value for each of {} classes", options.weight.shape(),
                scores.size(axis));
    }
    require(options.label_smoothing >= 0 && options.label_smoothing <= 1, op,
            "label_smoothing is {}, but must be in [0, 1]", options.label_smoothing);
}

/// One value per class, shaped to broadcast against `scores`.
Tensor per_class(const Tensor& values, const Tensor& scores) {
    return along_axis(values, scores.shape(), class_axis(scores));
}

Tensor class_weights(const Tensor& weight, const Tensor& scores) {
    return weight.defined() ? weight.to(scores.dtype()) : ones({scores.size(class_axis(scores))}, scores.dtype());
}

Tensor loss_for_probabilities(const Tensor& log_probabilities, const Tensor& target,
                              const CrossEntropyOptions& options) {
    const int axis = class_axis(log_probabilities);
    const double smoothing = options.label_smoothing;
    Tensor shares = target.to(log_probabilities.dtype());
    if (smoothing != 0) shares = shares * (1 - smoothing) + smoothing / static_cast<double>(target.size(axis));
    if (options.weight.defined()) shares = shares * per_class(class_weights(options.weight, shares), shares);
    return reduce_losses(-sum(weighted(shares, log_probabilities), {axis}), options.reduction);
}

Tensor loss_for_labels(std::string_view op, const Tensor& log_probabilities, const Tensor& labels,
                       const CrossEntropyOptions& options) {
    const int axis = class_axis(log_probabilities);
    const std::int64_t classes = log_probabilities.size(axis);
    const Tensor counted = labels != options.ignore_index;
    const Tensor safe = where(counted, labels, 0);
    require_everywhere(logical_and(safe >= 0, safe < classes), op,
                       "a label is neither in [0, classes) nor the ignore_index");
    const Tensor weights = class_weights(options.weight, log_probabilities);
    const Tensor label_weights = index_select(weights, 0, safe);
    const double smoothing = options.label_smoothing;
    Tensor losses = weighted(label_weights * (smoothing - 1),
                             squeeze(gather(log_probabilities, axis, unsqueeze(safe, axis)), axis));
    if (smoothing != 0) {
        const Tensor shares = per_class(weights * (smoothing / static_cast<double>(classes)), log_probabilities);
        losses = losses - sum(weighted(shares, log_probabilities), {axis});
    }
    losses = where(counted, losses, 0);
    if (options.reduction != Reduction::Mean) return reduce_losses(losses, options.reduction);
    return mean(losses) / mean(where(counted, label_weights, 0));
}

/// The general case, in several passes.
Tensor composed_loss(std::string_view op, const Tensor& log_probabilities, const Tensor& target,
                     const CrossEntropyOptions& options) {
    return is_floating(target.dtype()) ? loss_for_probabilities(log_probabilities, target, options)
                                       : loss_for_labels(op, log_probabilities, target, options);
}

/// The case of labels and fixed weights, in one pass each way. Its second output is what a mean was divided by.
struct CrossEntropy {
    static constexpr std::string_view name = "cross_entropy";
    static constexpr Saves saves = save::inputs | save::output(1);
    static constexpr std::size_t optional_from = 2;
    Reduction reduction;
    std::int64_t ignore_index;
    double label_smoothing;

    Lines lines_of(Lines::Kind kind) const {
        return {.kind = kind, .label_smoothing = label_smoothing, .ignore_index = ignore_index};
    }

    std::array<Tensor, 2> forward(const Tensor& logits, const Tensor& labels, const Tensor& weight) const {
        const int axis = class_axis(logits);
        const DType dtype = compute_dtype(logits.dtype());
        const Folding folding(logits, axis);
        const Tensor losses = folding.allocate(name, logits.shape(), 1, dtype);
        const Tensor weights = folding.allocate(name, logits.shape(), 1, dtype);
        submit(name, lines_of(Lines::Kind::CrossEntropy),
               {folding.fold(logits, dtype), folding.fold(with_axis(labels, axis), DType::Int64),
                per_position(weight, dtype)},
               {folding.fold(losses), folding.fold(weights)});
        if (reduction == Reduction::Mean) {
            const Tensor divisor = sum(weights);
            // The sum of the losses may overflow where their mean does not.
            const Tensor loss = mean(losses) / (divisor / static_cast<double>(losses.numel()));
            return {converted(loss, logits.dtype()), divisor};
        }
        return {converted(reduction == Reduction::Sum ? sum(losses) : without_axis(losses, axis), logits.dtype()),
                ones({}, dtype)};
    }

    void backward(BackwardStep& step) const {
        const Tensor logits = widened(step.input(0));
        const Tensor& labels = step.input(1);
        const int axis = class_axis(logits);
        const DType dtype = logits.dtype();
        const Tensor dy = reduction == Reduction::None ? unsqueeze(step.dy(), axis)
                                                       : widened(step.dy()) / step.output(1).detach();
        if (step.is_recorded() || !lines_fit(logits, axis)) {
            step.give(0, composed_gradient(logits, unsqueeze(labels, axis), step.input(2), dy));
            return;
        }
        const Folding folding(logits, axis);
        const Tensor dx = folding.allocate(name, logits.shape(), dtype);
        submit(name, lines_of(Lines::Kind::CrossEntropyGradient),
               {folding.fold(logits), folding.fold(with_axis(labels, axis), DType::Int64),
                per_position(step.input(2), dtype),
                dy.rank() == 0 ? per_position(dy, dtype) : folding.fold(dy, dtype)},
               {folding.fold(dx)});
        step.give(0, dx);
    }

    Tensor composed_gradient(const Tensor& logits, const Tensor& labels, const Tensor& weight,
                             const Tensor& dy) const {
        const int axis = class_axis(logits);
        const std::int64_t classes = logits.size(axis);
        const Tensor chosen = (labels == per_class(arange(classes), logits)).to(logits.dtype());
        const Tensor shares = (chosen * (1 - label_smoothing) + label_smoothing / static_cast<double>(classes)) *
                              per_class(class_weights(weight, logits), logits);
        return weighted(where(labels == ignore_index, 0, dy),
                        weighted(sum(shares, {axis}, true), softmax(logits, axis)) - shares);
    }

    Attributes attributes() const {
        return {{"reduction", std::string(to_string(reduction))},
                {"ignore_index", ignore_index},
                {"label_smoothing", label_smoothing}};
    }

    static Samples samples() {
        const auto per_pixel = [](const Tensors& x) {
            return cross_entropy(x[0], x[1], {linspace(0.5, 2, 4), 1, Reduction::None, 0.2});
        };
        return {{[](const Tensors& x) { return cross_entropy(x[0], x[1]); },
                 {sample_values({3, 35}), randint(0, 35, {3})}},
                {per_pixel, {sample_values({2, 4, 3, 3}), randint(0, 4, {2, 3, 3})}}};
    }
};

}  // namespace

TILEGRAD_REGISTER_OPS(cross_entropy, CrossEntropy);

}  // namespace tilegrad::detail

namespace tilegrad {

Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options) {
    constexpr std::string_view name = detail::CrossEntropy::name;
    detail::check_call(name, logits, target, options);
    if (detail::autocast_dtype() && size_of(logits.dtype()) == 2)
        return cross_entropy(logits.to(DType::Float32), target, options);
    const int axis = detail::class_axis(logits);
    const bool learns_weight = options.weight.defined() && is_tracked(options.weight);
    if (is_floating(target.dtype()) || learns_weight || detail::needs_composed_ops() ||
        !detail::lines_fit(logits, axis)) {
        return detail::composed_loss(name, log_softmax(detail::widened(logits), axis), target, options)
            .to(logits.dtype());
    }
    const detail::CrossEntropy op{options.reduction, options.ignore_index, options.label_smoothing};
    return run_op(op, logits, target, options.weight)[0];
}

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target, const CrossEntropyOptions& options) {
    detail::check_call("nll_loss", log_probabilities, target, options);
    const Tensor x = detail::autocast_wide(log_probabilities);
    return detail::composed_loss("nll_loss", detail::widened(x), target, options).to(x.dtype());
}

}  // namespace tilegrad
