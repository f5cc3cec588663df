// Optimizers, with PyTorch's formulas and defaults. Each updates a parameter and its state in one pass over memory.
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

/// The base class of optimizers. Parameters belong to groups, each with its own options; the constructor's
/// parameters are group 0. To write an optimizer, derive from `CustomOptimizer`.
///
/// For 16-bit parameters, the optimizer keeps its state and a master copy of the weights in float32, so that
/// updates too small for 16 bits still accumulate.
class Optimizer {
public:
    Optimizer(Optimizer&& other) noexcept;
    Optimizer& operator=(Optimizer&& other) noexcept;
    virtual ~Optimizer();

    /// Updates every parameter that has a gradient and is not frozen. Throws if there is no such parameter.
    void step();
    /// Clears the gradients. Without this call, each `Tape::backward` adds to them, which gives gradient
    /// accumulation.
    void zero_grad();

    /// The learning rate of a group.
    double lr(std::size_t group = 0) const;
    /// Sets the learning rate of every group. Schedules continue from the new rate, and a compiled step uses it
    /// too.
    void set_lr(double lr);
    /// Sets the learning rate of one group.
    void set_lr(double lr, std::size_t group);
    /// The momentum of a group; for Adam, the first beta.
    double momentum(std::size_t group = 0) const;

    /// The number of groups.
    std::size_t group_count() const;
    /// The parameters of all groups, in the order given.
    Tensors parameters() const;

    /// The learning rates, momenta, step counts and running averages. The tensors share the optimizer's data.
    NamedTensors state_dict() const;
    /// Restores a state that `state_dict` returned. If a key or shape differs, it throws and changes nothing.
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
    double lr = 1e-3;      ///< The learning rate.
    double momentum = 0;   ///< The momentum factor.
    double dampening = 0;  ///< The dampening of the momentum: a gradient enters it with the weight 1 - dampening.
    double weight_decay = 0;  ///< L2 penalty: this times the parameter is added to the gradient.
    bool nesterov = false;    ///< Uses Nesterov momentum. It requires a momentum above 0, and no dampening.
};

/// Stochastic gradient descent, with or without momentum.
class SGD : public Optimizer {
public:
    explicit SGD(const Tensors& parameters, const SGDOptions& options = {}) { add_group(parameters, options); }
    /// Adds a parameter group with its own options, like PyTorch's `add_param_group`.
    void add_group(const Tensors& parameters, const SGDOptions& options);
};

/// The arguments of PyTorch's Adam.
struct AdamOptions {
    double lr = 1e-3;  ///< The learning rate.
    /// The decay rates of the running averages of the gradient and of its square.
    std::array<double, 2> betas = {0.9, 0.999};
    double eps = 1e-8;        ///< Added to the denominator for numerical stability.
    double weight_decay = 0;  ///< L2 penalty: this times the parameter is added to the gradient.
    bool amsgrad = false;     ///< Uses the AMSGrad variant, which divides by the largest second moment so far.
};

/// The Adam optimizer.
class Adam : public Optimizer {
public:
    explicit Adam(const Tensors& parameters, const AdamOptions& options = {}) { add_group(parameters, options); }
    /// Adds a parameter group with its own options, like PyTorch's `add_param_group`.
    void add_group(const Tensors& parameters, const AdamOptions& options);
};

/// The arguments of PyTorch's AdamW.
struct AdamWOptions {
    double lr = 1e-3;  ///< The learning rate.
    /// The decay rates of the running averages of the gradient and of its square.
    std::array<double, 2> betas = {0.9, 0.999};
    double eps = 1e-8;  ///< Added to the denominator for numerical stability.
    /// Decoupled decay: each step multiplies the parameter by `1 - lr * weight_decay`.
    double weight_decay = 1e-2;
    bool amsgrad = false;  ///< Uses the AMSGrad variant, which divides by the largest second moment so far.
};

/// Adam with decoupled weight decay.
class AdamW : public Optimizer {
public:
    explicit AdamW(const Tensors& parameters, const AdamWOptions& options = {}) { add_group(parameters, options); }
    /// Adds a parameter group with its own options, like PyTorch's `add_param_group`.
    void add_group(const Tensors& parameters, const AdamWOptions& options);
};

/// The arguments of PyTorch's RMSprop.
struct RMSpropOptions {
    double lr = 1e-2;         ///< The learning rate.
    double alpha = 0.99;      ///< The decay rate of the running average of the squared gradient.
    double eps = 1e-8;        ///< Added to the denominator for numerical stability.
    double weight_decay = 0;  ///< L2 penalty: this times the parameter is added to the gradient.
    double momentum = 0;      ///< The momentum factor.
    bool centered = false;    ///< Divides by the gradient's standard deviation instead of its root mean square.
};

/// RMSprop. As in PyTorch, `eps` is added after the square root.
class RMSprop : public Optimizer {
public:
    explicit RMSprop(const Tensors& parameters, const RMSpropOptions& options = {}) {
        add_group(parameters, options);
    }
    /// Adds a parameter group with its own options, like PyTorch's `add_param_group`.
    void add_group(const Tensors& parameters, const RMSpropOptions& options);
};

}  // namespace tilegrad::optim
