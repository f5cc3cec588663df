#pragma once

#include "tilegrad/nn/module.hpp"

namespace tilegrad::nn {

/// An exponential moving average of a model's `state_dict`, which often generalizes better than the latest weights.
/// It starts as a copy of the state, and averages 16-bit tensors in float32. The model must outlive it.
class ExponentialMovingAverage {
public:
    explicit ExponentialMovingAverage(const Module& model, double decay = 0.999);

    /// Sets each average to decay * average + (1 - decay) * current value. Integer tensors are copied. Call it
    /// after each optimizer step.
    void update();

    /// The averages under the model's keys, ready for `Module::load_state_dict`. `update` changes these tensors in
    /// place.
    const NamedTensors& state_dict() const { return averages_; }
    /// Restores a state that `state_dict` returned. If a key or shape differs, it throws and changes nothing.
    void load_state_dict(const NamedTensors& state);

private:
    const Module* model_;
    double decay_;
    NamedTensors averages_;
};

}  // namespace tilegrad::nn
