// Losses as objects that keep their options. Each calls the function of the same name in ops/.
#pragma once

#include "tilegrad/ops/loss.hpp"

namespace tilegrad::nn {

struct MSELoss {
    Reduction reduction = Reduction::Mean;

    Tensor operator()(const Tensor& input, const Tensor& target) const {
        return mse_loss(input, target, reduction);
    }
};

struct L1Loss {
    Reduction reduction = Reduction::Mean;

    Tensor operator()(const Tensor& input, const Tensor& target) const { return l1_loss(input, target, reduction); }
};

struct HuberLoss {
    Reduction reduction = Reduction::Mean;
    double delta = 1;

    Tensor operator()(const Tensor& input, const Tensor& target) const {
        return huber_loss(input, target, reduction, delta);
    }
};

class CrossEntropyLoss {
public:
    explicit CrossEntropyLoss(CrossEntropyOptions options = {}) : options_(std::move(options)) {}

    Tensor operator()(const Tensor& logits, const Tensor& target) const {
        return cross_entropy(logits, target, options_);
    }

private:
    CrossEntropyOptions options_;
};

class BCEWithLogitsLoss {
public:
    explicit BCEWithLogitsLoss(BinaryCrossEntropyOptions options = {}) : options_(std::move(options)) {}

    Tensor operator()(const Tensor& logits, const Tensor& target) const {
        return binary_cross_entropy_with_logits(logits, target, options_);
    }

private:
    BinaryCrossEntropyOptions options_;
};

}  // namespace tilegrad::nn
