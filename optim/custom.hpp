#pragma once

#include <optional>
#include <string>

#include "tilegrad/optim/optimizer.hpp"

namespace tilegrad::optim {

/// Options for a parameter group of a `CustomOptimizer`.
struct CustomOptions {
    double lr = 1e-3;                  ///< The learning rate.
    std::optional<double> momentum{};  ///< The momentum, if the optimizer has one. A `Schedule` may change it.
    /// The names of the state tensors to keep for each parameter, such as "exp_avg". They start as zeros.
    std::vector<std::string> state{};
};

/// The arguments of `CustomOptimizer::update`. Scalars are 0-D tensors, so that a compiled step sees their current
/// values.
struct Update {
    /// The parameter, to be updated in place. For a 16-bit parameter, this is its float32 master copy.
    Tensor parameter;
    Tensor gradient;  ///< The gradient, in the dtype of `parameter`.
    /// The state tensors, to be updated in place. They are in the order of `CustomOptions::state`, and have the
    /// shape and dtype of `parameter`.
    Tensors state;
    Tensor lr;          ///< The learning rate, as float64.
    Tensor momentum;    ///< The momentum, as float64.
    Tensor step;        ///< The parameter's step count as int64, which is 1 in its first update.
    std::size_t group;  ///< The index of the parameter's group.
};

/// The base class for an optimizer of your own. Call `add_group` in your constructor and override `update`. The
/// optimizer then works with `Schedule`, `Checkpoint`, `GradScaler` and `compile`.
class CustomOptimizer : public Optimizer {
protected:
    /// Adds a parameter group with its own options, like PyTorch's `add_param_group`.
    void add_group(const Tensors& parameters, const CustomOptions& options);
    /// Updates one parameter. `step` calls it for each parameter that has a gradient, with recording paused.
    virtual void update(const Update& given) = 0;

private:
    void update_all() final;
};

}  // namespace tilegrad::optim
