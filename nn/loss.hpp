// The loss functions as callable objects that store their options.
#pragma once

#include "tilegrad/ops/loss/loss.hpp"

namespace tilegrad::nn {

/// `mse_loss` as an object.
struct MSELoss {
    Reduction reduction = Reduction::Mean;  ///< How the per-element losses are reduced.

    /// Computes the loss.
    Tensor operator()(const Tensor& input, const Tensor& target) const {
        return mse_loss(input, target, reduction);
    }
};

/// `l1_loss` as an object.
struct L1Loss {
    Reduction reduction = Reduction::Mean;  ///< How the per-element losses are reduced.

    /// Computes the loss.
    Tensor operator()(const Tensor& input, const Tensor& target) const { return l1_loss(input, target, reduction); }
};

/// `huber_loss` as an object.
struct HuberLoss {
    Reduction reduction = Reduction::Mean;  ///< How the per-element losses are reduced.
    double delta = 1;                       ///< The error at which the loss changes from quadratic to linear.

    /// Computes the loss.
    Tensor operator()(const Tensor& input, const Tensor& target) const {
        return huber_loss(input, target, reduction, delta);
    }
};

/// `cross_entropy` as an object.
class CrossEntropyLoss {
public:
    explicit CrossEntropyLoss(CrossEntropyOptions options = {}) : options_(std::move(options)) {}

    /// Computes the loss.
    Tensor operator()(const Tensor& logits, const Tensor& target) const {
        return cross_entropy(logits, target, options_);
    }

private:
    CrossEntropyOptions options_;
};

/// `binary_cross_entropy_with_logits` as an object.
class BCEWithLogitsLoss {
public:
    explicit BCEWithLogitsLoss(BinaryCrossEntropyOptions options = {}) : options_(std::move(options)) {}

    /// Computes the loss.
    Tensor operator()(const Tensor& logits, const Tensor& target) const {
        return binary_cross_entropy_with_logits(logits, target, options_);
    }

private:
    BinaryCrossEntropyOptions options_;
};

}  // namespace tilegrad::nn
