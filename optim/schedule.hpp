// Learning rate schedules, in the role of PyTorch's `lr_scheduler`:
//
//     optim::Schedule schedule(optimizer, optim::warm_up(100, optim::cosine(900)));
//     ... optimizer.step(); schedule.step(); ...
#pragma once

#include <cstdint>
#include <functional>

#include "tilegrad/optim/optimizer.hpp"

namespace tilegrad::optim {

/// The learning rate, and optionally the momentum, as a function of the step. The functions must depend only on
/// their arguments, or a resumed run will differ from an uninterrupted one.
struct Curve {
    /// Returns the learning rate after `step` steps, for a group whose initial rate is `base_lr`.
    std::function<double(std::int64_t step, double base_lr)> lr;
    /// Returns the momentum (Adam's first beta) after `step` steps. If empty, the momentum is not changed.
    std::function<double(std::int64_t step)> momentum{};
};

/// Keeps the learning rate constant.
Curve constant();
/// Multiplies the rate by `gamma` every `period` steps: PyTorch's StepLR, or with period 1 its ExponentialLR.
Curve step_decay(std::int64_t period, double gamma = 0.1);
/// Multiplies the rate by `gamma` at each of `milestones`: PyTorch's MultiStepLR.
Curve milestone_decay(const Ints& milestones, double gamma = 0.1);
/// Cosine annealing down to `min_lr` over `steps` steps: PyTorch's CosineAnnealingLR. After that the rate rises
/// again.
Curve cosine(std::int64_t steps, double min_lr = 0);
/// A linear warm-up over `steps` steps, followed by the curve `then`. The rate rises from `start_factor` times the
/// first rate of `then` to that rate. This is PyTorch's SequentialLR of a LinearLR and `then`.
Curve warm_up(std::int64_t steps, Curve then = constant(), double start_factor = 1.0 / 3);

/// Options for `one_cycle`.
struct OneCycleOptions {
    double pct_start = 0.3;         ///< The fraction of the steps during which the rate rises.
    bool cycle_momentum = true;     ///< Lowers the momentum while the rate rises, and raises it again afterwards.
    double base_momentum = 0.85;    ///< The momentum when the rate is at its peak.
    double max_momentum = 0.95;     ///< The momentum at the start and at the end.
    double div_factor = 25;         ///< The peak rate divided by the initial rate.
    double final_div_factor = 1e4;  ///< The initial rate divided by the final rate.
};

/// PyTorch's OneCycleLR with cosine annealing, where the optimizer's learning rate is the peak (`max_lr`). After
/// `steps` steps the rate stays at its final value.
Curve one_cycle(std::int64_t steps, const OneCycleOptions& options = {});

/// Changes an optimizer's learning rates along a `Curve`. The optimizer must outlive the schedule. `step` may be
/// called inside or outside a compiled function.
///
/// Each step multiplies the current rate by the ratio of the curve's new value to its previous one. So the effects
/// of several schedules on one optimizer multiply, and a change through `set_lr` persists.
class Schedule {
public:
    /// Takes each group's current learning rate as its base rate, and sets the rates for step 0. If several
    /// schedules are made before any of them has taken a step, they share the first one's base rates.
    Schedule(Optimizer& optimizer, Curve curve);
    Schedule(const Schedule&) = delete;
    Schedule(Schedule&&) = default;

    /// Advances the schedule and sets the new rates. Call it after `Optimizer::step`, or once per epoch if the
    /// curve counts epochs.
    void step();
    /// The number of calls to `step`.
    std::int64_t steps_taken() const { return steps_.item<std::int64_t>(); }

    /// The step count and the base rates, which share the schedule's data. If `set_lr` or another schedule has also
    /// changed the rates, the current rates are included.
    NamedTensors state_dict() const;
    /// Restores a state that `state_dict` returned, and sets the optimizer's learning rates from it.
    void load_state_dict(const NamedTensors& state);

private:
    void warn_of_other_rates() const;
    void advance(std::int64_t steps);

    const Optimizer& optimizer_;
    Curve curve_;
    Tensor steps_;
    Tensor base_lrs_;
    Tensor curve_lrs_;  ///< The values of the curve at the present step.
};

}  // namespace tilegrad::optim
