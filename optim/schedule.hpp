// Learning rates that change as training goes on:
//
//     optim::Schedule schedule(optimizer, optim::warm_up(100, optim::cosine(900)));
//     ... optimizer.step(); schedule.step(); ...
#pragma once

#include <cstdint>
#include <functional>

#include "tilegrad/optim/optimizer.hpp"

namespace tilegrad::optim {

/// The course of a schedule. Its functions must depend on their arguments alone, or a resumed run strays.
struct Curve {
    /// The rate after `step` steps, for a group whose own rate is `base_lr`.
    std::function<double(std::int64_t step, double base_lr)> lr;
    /// The momentum (Adam's first beta) after `step` steps. Empty: the optimizer's stays.
    std::function<double(std::int64_t step)> momentum{};
};

/// The optimizer's own rate throughout.
Curve constant();
/// Multiplies the rate by `gamma` every `period` steps: PyTorch's StepLR, or with period 1 its ExponentialLR.
Curve step_decay(std::int64_t period, double gamma = 0.1);
/// Multiplies the rate by `gamma` at each of `milestones`: PyTorch's MultiStepLR.
Curve milestone_decay(const Ints& milestones, double gamma = 0.1);
/// Half a cosine wave down to `min_lr` at `steps`, rising again after that: PyTorch's CosineAnnealingLR.
Curve cosine(std::int64_t steps, double min_lr = 0);
/// A straight line from `start_factor` times the first rate of `then` up to that rate, and from `steps` on
/// `then` itself: PyTorch's LinearLR, followed by `then` in a SequentialLR.
Curve warm_up(std::int64_t steps, Curve then = constant(), double start_factor = 1.0 / 3);

/// The shape of `one_cycle`.
struct OneCycleOptions {
    double pct_start = 0.3;         ///< The share of the steps in which the rate rises.
    bool cycle_momentum = true;     ///< The momentum falls while the rate rises, and comes back.
    double base_momentum = 0.85;    ///< At the peak.
    double max_momentum = 0.95;     ///< At both ends.
    double div_factor = 25;         ///< The peak over the first rate.
    double final_div_factor = 1e4;  ///< The first rate over the last.
};

/// Up to the optimizer's own rate and far down again, along cosines: PyTorch's OneCycleLR. The last rate holds.
Curve one_cycle(std::int64_t steps, const OneCycleOptions& options = {});

/// Moves the learning rates of an optimizer, which must outlive it, along a curve. It works inside and outside a
/// captured step.
///
/// Each step multiplies a rate by the change in the curve. So several schedules on one optimizer multiply, and a
/// rate from `set_lr` lasts.
class Schedule {
public:
    /// Takes each group's present rate as its base, and sets the rates of step 0. Schedules that are made one after
    /// the other, before any has taken a step, share the first one's base.
    Schedule(Optimizer& optimizer, Curve curve);
    Schedule(const Schedule&) = delete;
    Schedule(Schedule&&) = default;

    /// Sets the next step's rates. Call it after `Optimizer::step`, or once an epoch if the curve counts epochs.
    void step();
    /// The number of calls to `step`.
    std::int64_t steps_taken() const { return steps_.item<std::int64_t>(); }

    /// The live step count and base rates, and the present rates if something else has changed them too.
    NamedTensors state_dict() const;
    /// Puts back a `state_dict`, and sets the optimizer's rates from it.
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
