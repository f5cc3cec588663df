// Loss functions, with PyTorch's defaults. Elementwise losses require `input` and `target` to have the same shape,
// because broadcasting (N, 1) against (N) would silently give a wrong loss.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// How the per-element or per-sample losses are reduced to the result.
enum class Reduction { None, Mean, Sum };
/// "none", "mean" or "sum".
std::string_view to_string(Reduction reduction);

/// The mean squared error, or with another `reduction` the squared errors or their sum.
Tensor mse_loss(const Tensor& input, const Tensor& target, Reduction reduction = Reduction::Mean);
/// The mean absolute error, or with another `reduction` the absolute errors or their sum.
Tensor l1_loss(const Tensor& input, const Tensor& target, Reduction reduction = Reduction::Mean);
/// The Huber loss: half the squared error for errors up to `delta`, and linear beyond that.
Tensor huber_loss(const Tensor& input, const Tensor& target, Reduction reduction = Reduction::Mean,
                  double delta = 1);
/// `huber_loss` with delta = `beta`, divided by `beta`. For a `beta` of 0 it is `l1_loss`.
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, Reduction reduction = Reduction::Mean,
                      double beta = 1);

/// Options for `cross_entropy` and `nll_loss`.
struct CrossEntropyOptions {
    /// An optional weight per class. With integer labels, the mean divides by the sum of the labels' weights.
    Tensor weight;
    std::int64_t ignore_index = -100;  ///< A label that adds nothing to the loss, and does not count in the mean.
    Reduction reduction = Reduction::Mean;  ///< How the per-element losses are reduced.
    /// The fraction of each target's probability that is spread evenly over all classes.
    double label_smoothing = 0;
};

/// The cross-entropy between `logits` of shape (C), (N, C) or (N, C, ...) and `target`. The target holds either
/// integer labels, in the shape of `logits` without the class axis, or probabilities, in the shape of `logits`.
Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options = {});
/// The negative log-likelihood loss: `cross_entropy` for inputs that have already been through `log_softmax`.
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target, const CrossEntropyOptions& options = {});

/// Options for the two binary cross-entropy losses. The tensors broadcast to the input's shape.
struct BinaryCrossEntropyOptions {
    Tensor weight;                          ///< Scales each element's loss.
    Reduction reduction = Reduction::Mean;  ///< How the per-element losses are reduced.
    Tensor pos_weight;                      ///< Scales the term for positive targets, to balance the classes.
};

/// The binary cross-entropy between sigmoid(logits) and `target` probabilities, computed without overflow.
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BinaryCrossEntropyOptions& options = {});
/// The binary cross-entropy between `probabilities` in [0, 1] and `target`. Logarithms are clamped to at least
/// -100.
Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target,
                            const BinaryCrossEntropyOptions& options = {});

/// The Kullback-Leibler divergence loss, target * (log(target) - log_probabilities), which is 0 where `target`
/// is 0. For PyTorch's "batchmean", use `Reduction::Sum` and divide by the batch size.
Tensor kl_div(const Tensor& log_probabilities, const Tensor& target, Reduction reduction = Reduction::Mean);

/// The arguments of torchvision's `sigmoid_focal_loss`.
struct FocalLossOptions {
    /// The weight of positive targets. Negative targets get 1 - alpha. A value below 0 turns the weighting off.
    double alpha = 0.25;
    /// Each loss is scaled by (1 - p)^gamma, where p is the predicted probability of the target.
    double gamma = 2;
    Reduction reduction = Reduction::None;  ///< Unlike the other losses, this one is not reduced by default.
};
/// The focal loss: `binary_cross_entropy_with_logits`, with less weight on examples that are already classified
/// well.
Tensor sigmoid_focal_loss(const Tensor& logits, const Tensor& target, const FocalLossOptions& options = {});

/// The arguments of PyTorch's `ctc_loss`.
struct CtcOptions {
    std::int64_t blank = 0;                 ///< The class index of the blank label.
    Reduction reduction = Reduction::Mean;  ///< `Mean` divides each loss by its target's length, and then averages.
    bool zero_infinity = false;  ///< Replaces infinite losses, from targets too long for their input, with 0.
};
/// The connectionist temporal classification loss, for `log_probabilities` of shape (T, N, C). `targets` is either
/// padded to (N, S), or all targets concatenated into a vector, in which case their lengths are read on the host.
/// Both lengths are integer tensors of shape (N). An infinite loss has a gradient of 0.
Tensor ctc_loss(const Tensor& log_probabilities, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcOptions& options = {});

namespace detail {
Tensor reduce_losses(const Tensor& losses, Reduction reduction);
}

}  // namespace tilegrad
