#pragma once

#include "tilegrad/nn/module.hpp"

namespace tilegrad::nn {

/// An exponential moving average of a model's `state_dict`, which usually does better in tests than its last
/// weights. It starts as a copy, and is kept in float32 for 16-bit tensors. The model must outlive it.
class ExponentialMovingAverage {
public:
    explicit ExponentialMovingAverage(const Module& model, double decay = 0.999);

    /// Moves each average by 1 - decay of the way to the model's tensor, and copies integers. Call it after each
    /// step.
    void update();

    /// The live averages under the model's keys, so that `Module::load_state_dict` takes them.
    const NamedTensors& state_dict() const { return averages_; }
    /// Puts back a `state_dict`. If a key or shape differs, it fails and changes nothing.
    void load_state_dict(const NamedTensors& state);

private:
    const Module* model_;
    double decay_;
    NamedTensors averages_;
};

}  // namespace tilegrad::nn
