// Losses, with PyTorch's defaults. Where a loss pairs up elements, both tensors must have the same shape:
// broadcasting (N, 1) against (N) would give a wrong loss and no error.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// How the losses of single elements or samples become the result.
enum class Reduction { None, Mean, Sum };
/// "none", "mean" or "sum".
std::string_view to_string(Reduction reduction);

/// The squared difference.
Tensor mse_loss(const Tensor& input, const Tensor& target, Reduction reduction = Reduction::Mean);
/// The absolute difference.
Tensor l1_loss(const Tensor& input, const Tensor& target, Reduction reduction = Reduction::Mean);
/// Half the squared difference up to `delta`, and a straight line beyond.
Tensor huber_loss(const Tensor& input, const Tensor& target, Reduction reduction = Reduction::Mean,
                  double delta = 1);
/// `huber_loss` over `beta`, which makes it `l1_loss` as `beta` goes to 0.
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, Reduction reduction = Reduction::Mean,
                      double beta = 1);

/// How `cross_entropy` and `nll_loss` work.
struct CrossEntropyOptions {
    Tensor weight;                     ///< One per class. A mean over labels divides by the sum of their weights.
    std::int64_t ignore_index = -100;  ///< A label that adds nothing to the loss, and does not count in the mean.
    Reduction reduction = Reduction::Mean;  ///< How single losses become the result.
    double label_smoothing = 0;             ///< The share of each target that is spread evenly over the classes.
};

/// The cross-entropy of `logits` (C), (N, C) or (N, C, ...) with `target`: integer labels, shaped as `logits`
/// without C, or floating probabilities, shaped as `logits`.
Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options = {});
/// As `cross_entropy`, for what `log_softmax` returns.
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target, const CrossEntropyOptions& options = {});

/// How the binary cross-entropies work. The tensors broadcast to the input's shape.
struct BinaryCrossEntropyOptions {
    Tensor weight;                          ///< Scales each element's loss.
    Reduction reduction = Reduction::Mean;  ///< How single losses become the result.
    Tensor pos_weight;                      ///< Scales the part that comes from positive targets.
};

/// The cross-entropy of sigmoid(logits) with `target` probabilities, without overflow.
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BinaryCrossEntropyOptions& options = {});
/// The cross-entropy of `probabilities` in [0, 1] with `target`. Logarithms stop at -100.
Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target,
                            const BinaryCrossEntropyOptions& options = {});

/// target * (log(target) - log_probabilities), which is 0 where the target is. PyTorch's "batchmean" is the sum
/// over the batch size.
Tensor kl_div(const Tensor& log_probabilities, const Tensor& target, Reduction reduction = Reduction::Mean);

/// The arguments of torchvision's `sigmoid_focal_loss`.
struct FocalLossOptions {
    double alpha = 0.25;  ///< The weight of positive targets, and 1 - alpha that of negative ones. Negative: none.
    double gamma = 2;     ///< The power of the chance of a mistake that scales each loss.
    Reduction reduction = Reduction::None;  ///< Unlike in the other losses, none by default.
};
/// `binary_cross_entropy_with_logits`, scaled down where the answer is already right.
Tensor sigmoid_focal_loss(const Tensor& logits, const Tensor& target, const FocalLossOptions& options = {});

/// The arguments of PyTorch's `ctc_loss`.
struct CtcOptions {
    std::int64_t blank = 0;                 ///< The class that stands for no label.
    Reduction reduction = Reduction::Mean;  ///< The mean is of each loss over the length of its target.
    bool zero_infinity = false;             ///< A target that is too long for its input costs 0, and not infinity.
};
/// Connectionist temporal classification: minus the log-probability of all paths through `log_probabilities`
/// (T, N, C) that spell each target. `targets` is (N, S) with any padding, or all targets in a row, whose lengths
/// the host then reads. The lengths are integers (N). An infinite loss has the gradient 0.
Tensor ctc_loss(const Tensor& log_probabilities, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcOptions& options = {});

namespace detail {
Tensor reduce_losses(const Tensor& losses, Reduction reduction);
}

}  // namespace tilegrad
