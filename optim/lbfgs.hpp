#pragma once

#include <functional>

#include "tilegrad/optim/optimizer.hpp"

namespace tilegrad::optim {

/// How `LBFGS` chooses the step length.
enum class LineSearch {
    None,         ///< The step length is the learning rate.
    StrongWolfe,  ///< Searches from the learning rate for a step that meets the strong Wolfe conditions.
};

/// The arguments of PyTorch's LBFGS.
struct LBFGSOptions {
    double lr = 1;               ///< The learning rate.
    std::int64_t max_iter = 20;  ///< The maximum number of iterations per `step`.
    /// The maximum number of closure calls per `step`. Defaults to 1.25 times `max_iter`.
    std::optional<std::int64_t> max_eval{};
    double tolerance_grad = 1e-7;    ///< A step ends when no element of the gradient exceeds this in magnitude.
    double tolerance_change = 1e-9;  ///< A step ends when the loss or the parameters change by less than this.
    /// The number of past iterations to keep. Each stores two vectors the size of all parameters.
    std::int64_t history_size = 100;
    LineSearch line_search_fn = LineSearch::None;  ///< The line search to use.
};

/// Limited-memory BFGS, for smooth, deterministic losses. It supports only one parameter group.
class LBFGS : public Optimizer {
public:
    explicit LBFGS(const Tensors& parameters, const LBFGSOptions& options = {});

    /// Runs up to `max_iter` iterations, and returns the initial loss. `closure` must make a `Tape`, compute the
    /// loss, call `backward` and return the loss. The gradients are cleared before each call of it. This cannot be
    /// used in a compiled function.
    Tensor step(const std::function<Tensor()>& closure);

private:
    void update_all() override;
    Tensor direction_for(const Tensor& gradient);

    LBFGSOptions options_;
};

}  // namespace tilegrad::optim
