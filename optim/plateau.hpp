#pragma once

#include "tilegrad/optim/optimizer.hpp"

namespace tilegrad::optim {

/// The arguments of PyTorch's ReduceLROnPlateau.
struct PlateauOptions {
    bool maximize = false;       ///< A higher score is better: PyTorch's `mode="max"`.
    double factor = 0.1;         ///< The factor by which a reduction multiplies the learning rates.
    std::int64_t patience = 10;  ///< How many steps in a row without improvement are tolerated.
    double threshold = 1e-4;     ///< How much a score must beat the best one by to count as an improvement.
    bool is_relative = true;     ///< `threshold` is relative to the best score: PyTorch's `threshold_mode="rel"`.
    std::int64_t cooldown = 0;   ///< How many steps after a reduction do not count against `patience`.
    double min_lr = 0;           ///< The lower bound of the learning rates.
    double eps = 1e-8;           ///< A reduction that is smaller than this is skipped.
};

/// Reduces an optimizer's learning rates when a metric has stopped improving. The optimizer must outlive this
/// object.
class ReduceLROnPlateau {
public:
    explicit ReduceLROnPlateau(Optimizer& optimizer, const PlateauOptions& options = {});

    /// Reports the next score, such as an epoch's validation loss. NaN counts as no improvement.
    void step(double score);

    /// The best score and the step counters. The learning rates are part of the optimizer's state instead.
    NamedTensors state_dict() const;
    /// Restores a state that `state_dict` returned.
    void load_state_dict(const NamedTensors& state);

private:
    Optimizer* optimizer_;
    PlateauOptions options_;
    double best_;
    std::int64_t misses_ = 0;
    std::int64_t cooling_ = 0;
};

}  // namespace tilegrad::optim
