#pragma once

#include <optional>
#include <string>

#include "tilegrad/optim/optimizer.hpp"

namespace tilegrad::optim {

/// A group of a CustomOptimizer.
struct CustomOptions {
    double lr = 1e-3;                  ///< The learning rate.
    std::optional<double> momentum{};  ///< If there is one, a schedule may move it too.
    std::vector<std::string> state{};  ///< A name for each tensor that is kept per parameter. They start as zeros.
};

/// What one parameter's update works with. The numbers are 0-D tensors, so that a Program sees them change.
struct Update {
    Tensor parameter;   ///< To be written in place. For a 16-bit parameter, its float32 master weights.
    Tensor gradient;    ///< In the dtype of `parameter`.
    Tensors state;      ///< Like `parameter`, in the order of `CustomOptions::state`, and to be written in place.
    Tensor lr;          ///< Float64.
    Tensor momentum;    ///< Float64.
    Tensor step;        ///< The int64 number of this update of the parameter, from 1.
    std::size_t group;  ///< The number of its group.
};

/// The base of an optimizer of your own. Schedules, checkpoints, a GradScaler and Programs then work with it.
class CustomOptimizer : public Optimizer {
protected:
    /// Adds parameters that have options of their own.
    void add_group(const Tensors& parameters, const CustomOptions& options);
    /// Updates one parameter that has a gradient. No tape records it.
    virtual void update(const Update& given) = 0;

private:
    void update_all() final;
};

}  // namespace tilegrad::optim
