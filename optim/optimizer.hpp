// Optimizers, with PyTorch's formulas and defaults. Each reads and writes a parameter and its state in one pass.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {
struct ParameterGroup;
struct ParameterIndex;
struct UpdateRule;
}  // namespace tilegrad::detail

namespace tilegrad::optim {

/// The base class of optimizers. Parameters are given in groups, and each group has its own options. The
/// constructor's parameters are group 0.
///
/// For 16-bit parameters, the optimizer keeps its state in float32. It also keeps a float32 copy of each (the
/// master weights), in which updates add up that are too small for 16 bits. To write an optimizer, derive from
/// `CustomOptimizer`.
class Optimizer {
public:
    Optimizer(Optimizer&& other) noexcept;
    Optimizer& operator=(Optimizer&& other) noexcept;
    virtual ~Optimizer();

    /// Updates every parameter that has a gradient and is not frozen. Fails if there is none.
    void step();
    /// Drops the gradients. Without this call, each `Tape::backward` adds to them, so several small batches can
    /// make one step.
    void zero_grad();

    /// The learning rate of a group.
    double lr(std::size_t group = 0) const;
    /// Sets the learning rate of every group. Schedules continue from the new rate, and compiled steps use it too.
    void set_lr(double lr);
    /// Sets the learning rate of one group.
    void set_lr(double lr, std::size_t group);
    /// The momentum of a group; for Adam, the first beta.
    double momentum(std::size_t group = 0) const;

    /// The number of groups.
    std::size_t group_count() const;
    /// The parameters of all groups, in the order given.
    Tensors parameters() const;

    /// The learning rates, momenta, step counts and running averages. The tensors share their data with the
    /// optimizer.
    NamedTensors state_dict() const;
    /// Restores the state from a `state_dict`. If a key or shape differs, it fails and changes nothing.
    void load_state_dict(const NamedTensors& state);

private:
    friend class SGD;
    friend class Adam;
    friend class AdamW;
    friend class RMSprop;
    friend class LBFGS;
    friend class CustomOptimizer;
    friend class Schedule;

    Optimizer();
    void add(const Tensors& parameters, detail::UpdateRule rule);
    const detail::ParameterGroup& group_at(std::size_t index) const;

    /// Updates each parameter that has a gradient.
    virtual void update_all();

    std::vector<detail::ParameterGroup> groups_;
    std::unique_ptr<detail::ParameterIndex> index_;  ///< Of the parameters in all groups.
    NamedTensors own_state_;                         ///< What belongs to no single parameter.
};

/// The arguments of PyTorch's SGD.
struct SGDOptions {
    double lr = 1e-3;         ///< The learning rate.
    double momentum = 0;      ///< The fraction of the momentum buffer that each step keeps.
    double dampening = 0;     ///< The fraction of each gradient that is left out of the momentum buffer.
    double weight_decay = 0;  ///< Adds `weight_decay * parameter` to the gradient.
    bool nesterov = false;    ///< Uses Nesterov momentum. It needs a momentum above 0, and no dampening.
};

/// Stochastic gradient descent, with or without momentum.
class SGD : public Optimizer {
public:
    explicit SGD(const Tensors& parameters, const SGDOptions& options = {}) { add_group(parameters, options); }
    /// Adds a group of parameters with its own options.
    void add_group(const Tensors& parameters, const SGDOptions& options);
};

/// The arguments of PyTorch's Adam.
struct AdamOptions {
    double lr = 1e-3;  ///< The learning rate.
    /// The decay rates of the running averages of the gradient and of its square.
    std::array<double, 2> betas = {0.9, 0.999};
    double eps = 1e-8;        ///< Added to the square root in the denominator of the update.
    double weight_decay = 0;  ///< Adds `weight_decay * parameter` to the gradient.
    bool amsgrad = false;     ///< Uses the largest average of the squared gradient so far.
};

/// The Adam optimizer.
class Adam : public Optimizer {
public:
    explicit Adam(const Tensors& parameters, const AdamOptions& options = {}) { add_group(parameters, options); }
    /// Adds a group of parameters with its own options.
    void add_group(const Tensors& parameters, const AdamOptions& options);
};

/// The arguments of PyTorch's AdamW.
struct AdamWOptions {
    double lr = 1e-3;  ///< The learning rate.
    /// The decay rates of the running averages of the gradient and of its square.
    std::array<double, 2> betas = {0.9, 0.999};
    double eps = 1e-8;           ///< Added to the square root in the denominator of the update.
    double weight_decay = 1e-2;  ///< Each step multiplies the parameter by `1 - lr * weight_decay`.
    bool amsgrad = false;        ///< Uses the largest average of the squared gradient so far.
};

/// Adam with decoupled weight decay.
class AdamW : public Optimizer {
public:
    explicit AdamW(const Tensors& parameters, const AdamWOptions& options = {}) { add_group(parameters, options); }
    /// Adds a group of parameters with its own options.
    void add_group(const Tensors& parameters, const AdamWOptions& options);
};

/// The arguments of PyTorch's RMSprop.
struct RMSpropOptions {
    double lr = 1e-2;         ///< The learning rate.
    double alpha = 0.99;      ///< The decay rate of the running average of the squared gradient.
    double eps = 1e-8;        ///< Added to the square root in the denominator of the update.
    double weight_decay = 0;  ///< Adds `weight_decay * parameter` to the gradient.
    double momentum = 0;      ///< The fraction of the momentum buffer that each step keeps.
    bool centered = false;    ///< Divides by the gradient's standard deviation, not its root mean square.
};

/// RMSprop, with `eps` added outside the square root.
class RMSprop : public Optimizer {
public:
    explicit RMSprop(const Tensors& parameters, const RMSpropOptions& options = {}) {
        add_group(parameters, options);
    }
    /// Adds a group of parameters with its own options.
    void add_group(const Tensors& parameters, const RMSpropOptions& options);
};

}  // namespace tilegrad::optim
