#pragma once

#include "tilegrad/optim/optimizer.hpp"

namespace tilegrad::optim {

/// The arguments of PyTorch's ReduceLROnPlateau.
struct PlateauOptions {
    bool maximize = false;       ///< A higher score is better: PyTorch's `mode="max"`.
    double factor = 0.1;         ///< What a reduction multiplies the rates by.
    std::int64_t patience = 10;  ///< The scores in a row that may fail to improve.
    double threshold = 1e-4;     ///< By how much a score must beat the best.
    bool is_relative = true;     ///< The threshold is a share of the best: PyTorch's `threshold_mode="rel"`.
    std::int64_t cooldown = 0;   ///< The scores after a reduction that do not count against the patience.
    double min_lr = 0;           ///< No rate is reduced below it.
    double eps = 1e-8;           ///< A smaller change of a rate is not made.
};

/// Reduces the learning rates of an optimizer, which must outlive it, when a score has stopped improving.
class ReduceLROnPlateau {
public:
    explicit ReduceLROnPlateau(Optimizer& optimizer, const PlateauOptions& options = {});

    /// Takes the next score, such as an epoch's validation loss. NaN is no improvement.
    void step(double score);

    /// The best score and the counts. The rates are in the optimizer's state.
    NamedTensors state_dict() const;
    /// Puts back a `state_dict`.
    void load_state_dict(const NamedTensors& state);

private:
    Optimizer* optimizer_;
    PlateauOptions options_;
    double best_;
    std::int64_t misses_ = 0;
    std::int64_t cooling_ = 0;
};

}  // namespace tilegrad::optim
