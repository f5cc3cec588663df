// A model is a tree of modules with named tensors:
//
//     struct Net : nn::Module {
//         TILEGRAD_CHILD(hidden, nn::Linear(16, 64));
//         TILEGRAD_CHILD(head, nn::Linear(64, 1));
//
//         Tensor forward(Tensor x) override { return head(relu(hidden(x))); }
//     };
#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tilegrad/framework/state.hpp"
#include "tilegrad/framework/tensor.hpp"

/// Declares the member `name` of a module as its child, made by the expression that follows. That may use the
/// members above it.
#define TILEGRAD_CHILD(name, ...) decltype(__VA_ARGS__)& name = this->add(#name, __VA_ARGS__)

namespace tilegrad::detail {
struct ModuleTree;
}

namespace tilegrad::nn {

/// What a buffer is to `state_dict`.
enum class Persistence {
    Required,  ///< Saved, and needed to load.
    Optional,  ///< Saved, but a state without it loads too.
    None,      ///< Not saved.
};

/// How `Module::load_state_dict` treats keys that do not match.
struct LoadOptions {
    bool strict = true;  ///< If false, missing and extra keys are only reported. A wrong shape always fails.
};

/// The base of layers and models. It owns its children and tensors, so references to them survive a move.
class Module {
public:
    Module() = default;
    Module(Module&&) noexcept = default;
    virtual ~Module();

    /// Calls `forward`. An error from inside gets the path of the layer that it came from.
    Tensor operator()(Tensor x);
    /// What the module computes. `x` comes by value, so that a temporary's memory can be reused. A module with
    /// other inputs or outputs defines a function of its own instead.
    virtual Tensor forward(Tensor x);
    /// The module's line in a summary. Unless overridden, the name of its class.
    virtual std::string describe() const;

    /// Every parameter here and below, in PyTorch's order. A shared one comes once.
    Tensors parameters() const;
    /// Those of `parameters` that are not frozen.
    Tensors trainable_parameters() const;
    /// The parameters by path, as in "layer1.0.conv1.weight". A shared one has its first path.
    NamedTensors named_parameters() const;
    /// The buffers by path.
    NamedTensors named_buffers() const;
    /// Calls `visitor` for this module, whose path is empty, and for each below it, parents first.
    void visit(const std::function<void(const std::string& path, Module& module)>& visitor);

    /// The parameters and persistent buffers under PyTorch's keys. They share the module's data.
    NamedTensors state_dict() const;
    /// Copies `state` in, converting dtypes. A mismatch fails with every key at fault, and changes nothing.
    /// A shared parameter needs only one of its keys.
    StateMismatch load_state_dict(const NamedTensors& state, const LoadOptions& options = {});

    /// Puts this module and all below it into training mode, in which they start, or takes them out of it.
    void train(bool training = true);
    /// Short for `train(false)`: dropout is off, and batch norm uses its running statistics.
    void eval() { train(false); }
    /// Whether the module is in training mode.
    bool is_training() const;

    /// Stops the parameters here and below from getting gradients and updates. It leaves the mode as it is.
    void freeze();
    /// Undoes `freeze`.
    void unfreeze();
    /// Drops the parameters' gradients.
    void zero_grad();
    /// Converts the floating parameters and buffers, for every handle to them. Call it before making an optimizer.
    void to(DType dtype);

protected:
    /// Takes over `child` under `name`, and returns it in its new place.
    template <std::derived_from<Module> Child>
    Child& add(std::string name, Child child) {
        return static_cast<Child&>(adopt(std::move(name), std::make_unique<Child>(std::move(child))));
    }
    /// Makes `value` a trained tensor of this module. An empty handle stands for one that is left out, such as a
    /// bias. Assign another parameter to the result to share it, or any other tensor to train that one instead.
    Tensor& add_parameter(std::string name, Tensor value);
    /// Makes `value` a tensor of this module that is not trained.
    Tensor& add_buffer(std::string name, Tensor value, Persistence persistence = Persistence::Required);

    /// Runs `compute` as `operator()` runs `forward`: for a call with other inputs, so that errors and summaries
    /// know of it.
    Tensor call(const std::function<Tensor()>& compute);

private:
    friend struct detail::ModuleTree;

    struct Slot {
        std::string name;
        Tensor value;
        bool is_parameter;
        Persistence persistence;
        bool is_frozen = false;  ///< By `freeze`, which also holds for a tensor that is assigned later.
    };

    Module& adopt(std::string name, std::unique_ptr<Module> child);
    void require_free(const std::string& name) const;

    std::string name_;  ///< In its parent.
    // Programs watch the slots and the mode for changes, and may outlive the module.
    std::vector<std::shared_ptr<Slot>> slots_;
    const std::shared_ptr<bool> training_ = std::make_shared<bool>(true);
    std::vector<std::unique_ptr<Module>> children_;
};

}  // namespace tilegrad::nn
