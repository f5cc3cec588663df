#pragma once

#include <functional>

#include "tilegrad/optim/optimizer.hpp"

namespace tilegrad::optim {

/// How LBFGS finds the length of a step.
enum class LineSearch {
    None,         ///< It is the learning rate.
    StrongWolfe,  ///< From there on, it looks for one that lowers the loss enough and flattens its slope.
};

/// The arguments of PyTorch's LBFGS.
struct LBFGSOptions {
    double lr = 1;               ///< The learning rate.
    std::int64_t max_iter = 20;  ///< The most iterations in one `step`.
    std::optional<std::int64_t>
        max_eval{};                   ///< The calls of the closure after which it ends. Empty: 1.25 times that.
    double tolerance_grad = 1e-7;     ///< It ends once no element of the gradient is larger.
    double tolerance_change = 1e-9;   ///< It ends once the loss or the parameters change by less.
    std::int64_t history_size = 100;  ///< The iterations that are kept, at two vectors of all parameters each.
    LineSearch line_search_fn = LineSearch::None;  ///< See `LineSearch`.
};

/// Limited-memory BFGS, for smooth losses that are the same in every call. It has one group.
class LBFGS : public Optimizer {
public:
    explicit LBFGS(const Tensors& parameters, const LBFGSOptions& options = {});

    /// Runs up to `max_iter` iterations, and returns the loss from before them. `closure` makes a Tape, calls its
    /// `backward`, and returns the loss. The gradients are dropped before each call. A Program refuses it.
    Tensor step(const std::function<Tensor()>& closure);

private:
    void update_all() override;
    Tensor direction_for(const Tensor& gradient);

    LBFGSOptions options_;
};

}  // namespace tilegrad::optim
