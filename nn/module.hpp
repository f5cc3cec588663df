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
#include <set>
#include <string>
#include <typeinfo>
#include <vector>

#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/state.hpp"
#include "tilegrad/framework/tensor.hpp"

/// Declares a member `name`, constructs it from the given expression, and registers it as a child module. The
/// expression may use members that are declared above it.
#define TILEGRAD_CHILD(name, ...) decltype(__VA_ARGS__)& name = this->add(#name, __VA_ARGS__)

/// Put this inside a module's class to allow `model.child = Class(...)`, which then works like `nn::replace`.
#define TILEGRAD_ASSIGNABLE(Class)                                                        \
    Class(Class&&) noexcept = default;                                                    \
    Class& operator=(Class&& other) { /* NOLINT(performance-noexcept-move-constructor) */ \
        return ::tilegrad::nn::replace(*this, std::move(other));                          \
    }                                                                                     \
    static_assert(true)

namespace tilegrad::nn {
class Module;
}

namespace tilegrad::detail {
struct ModuleTree;
struct ModuleHook;
/// Fails unless `old` and `fresh` are both of the class `stated`.
void require_replaceable(const nn::Module& old, const nn::Module& fresh, const std::type_info& stated);
/// Gives `fresh` what must outlive `old`, and returns the name of `old`.
std::string hand_over(nn::Module& old, nn::Module& fresh);
void set_name(nn::Module& module, std::string name);
/// Gives `target` the values, dtypes and modes of `source`, and freezes and shares what that does.
void copy_module(const nn::Module& source, nn::Module& target);
}  // namespace tilegrad::detail

namespace tilegrad::nn {

/// Whether a buffer is part of `state_dict`.
enum class Persistence {
    Required,  ///< It is saved, and must be present when loading.
    Optional,  ///< It is saved, but may be missing when loading.
    None,      ///< It is not saved: PyTorch's `persistent=False`.
};

/// Options for `Module::load_state_dict`.
struct LoadOptions {
    /// If false, missing and extra keys are returned instead of thrown. A wrong shape always throws.
    bool strict = true;
};

/// A handle for removing a module's hook. Destroying the handle does not remove the hook.
class HookHandle {
public:
    /// Removes the hook.
    void remove() const;

private:
    friend class Module;
    std::weak_ptr<detail::ModuleHook> hook_;
};

/// The base class of layers and models. A module owns its children, parameters and buffers, and references to them
/// stay valid when the module is moved. To copy one, use `nn::clone`.
class Module {
public:
    Module() = default;
    Module(Module&&) noexcept = default;
    virtual ~Module();

    /// Runs `forward` and the hooks. The message of an `Error` from inside gets the path of the layer that threw
    /// it.
    Tensor operator()(Tensor x);
    /// Override this to define what the module computes. `x` is passed by value, so that a temporary's memory can
    /// be reused. A module with other inputs or outputs defines its own function instead; see `call`.
    virtual Tensor forward(Tensor x);
    /// The module's description in summaries and error messages. Defaults to the name of its class.
    virtual std::string describe() const;

    /// The parameters of this module and all its descendants, in PyTorch's order. A shared parameter appears once.
    Tensors parameters() const;
    /// The parameters that are not frozen.
    Tensors trainable_parameters() const;
    /// The parameters by path, as in "layer1.0.conv1.weight". A shared parameter appears under its first path.
    NamedTensors named_parameters() const;
    /// The buffers by path.
    NamedTensors named_buffers() const;
    /// Calls `visitor` for this module, with an empty path, and for each descendant, parents first. It takes the
    /// place of PyTorch's `named_modules` and `apply`.
    void visit(const std::function<void(const std::string& path, Module& module)>& visitor);

    /// The parameters and persistent buffers under PyTorch's keys. The tensors share their data with the module.
    NamedTensors state_dict() const;
    /// Copies the tensors of `state` into the module, converting dtypes. On a mismatch it throws an error that
    /// lists every affected key, and changes nothing. A shared parameter needs only one of its keys.
    StateMismatch load_state_dict(const NamedTensors& state, const LoadOptions& options = {});

    /// Puts this module and its descendants into training mode, or into eval mode if `training` is false. Modules
    /// start in training mode.
    void train(bool training = true);
    /// Short for `train(false)`: dropout is off, and batch norm uses its running statistics.
    void eval() { train(false); }
    /// Whether the module is in training mode.
    bool is_training() const;

    /// Stops the parameters of this module and its descendants from getting gradients and updates, like PyTorch's
    /// `requires_grad_(False)`. It does not change the training mode.
    void freeze();
    /// Undoes `freeze`.
    void unfreeze();
    /// Clears the parameters' gradients.
    void zero_grad();
    /// Converts the floating-point parameters and buffers to `dtype`. Existing handles to them see the change. Call
    /// it before making an optimizer.
    void to(DType dtype);

    /// Registers `hook(module, input, output)` to run after each call of this module. If the hook returns a tensor,
    /// that replaces the output. For a module with several inputs, `input` is undefined. Calling `forward` directly
    /// runs no hooks.
    template <std::invocable<Module&, const Tensor&, const Tensor&> Function>
    HookHandle register_forward_hook(Function hook) {
        return add_hook(false, [hook](Module& module, const Tensor& input, const Tensor& output) mutable {
            return result_of([&] { return hook(module, input, output); });
        });
    }
    /// Registers `hook(module, input)` to run before each call of this module with a single tensor. If the hook
    /// returns a tensor, that replaces the input.
    template <std::invocable<Module&, const Tensor&> Function>
    HookHandle register_forward_pre_hook(Function hook) {
        return add_hook(true, [hook](Module& module, const Tensor& input, const Tensor& /*output*/) mutable {
            return result_of([&] { return hook(module, input); });
        });
    }

protected:
    /// Registers `child` under `name`, takes ownership of it, and returns a reference to it: PyTorch's
    /// `add_module`. `TILEGRAD_CHILD` calls this.
    template <std::derived_from<Module> Child>
    Child& add(std::string name, Child child) {
        return static_cast<Child&>(adopt(std::move(name), std::make_unique<Child>(std::move(child))));
    }
    /// Registers `value` as a trainable parameter, and returns a reference to it. An undefined tensor stands for an
    /// omitted one, such as a bias. Assign another parameter to the reference to tie the two, or any other tensor
    /// to train that one instead.
    Tensor& add_parameter(std::string name, Tensor value);
    /// Registers `value` as a buffer, which is state that is not trained: PyTorch's `register_buffer`.
    Tensor& add_buffer(std::string name, Tensor value, Persistence persistence = Persistence::Required);

    /// Runs `compute` as a call of this module, so that error messages, summaries and forward hooks see it. Wrap
    /// the body of a function that takes the place of `forward` in this.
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

    /// A name belongs to a place in a model, so a move leaves it behind.
    struct Place {
        Place() = default;
        Place(Place&& other) noexcept { other.is_vacated = !other.name.empty(); }

        std::string name;  ///< In the parent.
        bool is_vacated = false;
    };

    template <class Function>
    static Tensor result_of(const Function& function) {
        if constexpr (std::is_void_v<decltype(function())>) {
            function();
            return {};
        } else {
            return function();
        }
    }
    HookHandle add_hook(bool runs_before, std::function<Tensor(Module&, const Tensor&, const Tensor&)> function);
    Tensor run_hooks(bool before, const Tensor& input, Tensor value);
    Tensor call_on(const Tensor& input, const std::function<Tensor()>& compute);
    Module& adopt(std::string name, std::unique_ptr<Module> child);
    /// Fails if `name` is taken. Otherwise returns it in a form that `names_` takes without allocating.
    std::set<std::string>::node_type free_name(const std::string& name) const;

    Place place_;
    // Programs watch the slots and the mode for changes, and may outlive the module.
    std::vector<std::shared_ptr<Slot>> slots_;
    const std::shared_ptr<bool> training_ = std::make_shared<bool>(true);
    std::vector<std::unique_ptr<Module>> children_;
    std::set<std::string> names_;  ///< Of the slots and the children.
    std::vector<std::shared_ptr<detail::ModuleHook>> hooks_;
    const std::shared_ptr<int> revision_ = std::make_shared<int>();  ///< Counts changes of children and hooks.
    /// The emptied slots and children of earlier modules in this place, to which references may be left.
    std::vector<std::shared_ptr<void>> replaced_;
};

/// Replaces `child` with `fresh`, which must have the same class. The name stays the same, and references to
/// `child` now refer to the new module. Make optimizers and Programs after this call.
template <std::derived_from<Module> Child>
Child& replace(Child& child, std::type_identity_t<Child>&& fresh) {
    detail::require_replaceable(child, fresh, typeid(Child));
    Child taken(std::move(fresh));  // It may lie below `child`.
    std::string name = detail::hand_over(child, taken);
    // Members that are references cannot be assigned.
    std::destroy_at(&child);
    Child& placed = *std::construct_at(&child, std::move(taken));
    detail::set_name(placed, std::move(name));
    return placed;
}

/// A deep copy of `source`, with its values, dtypes and training modes, but without its hooks. C++ cannot copy a
/// model's members automatically, so the copy is first constructed from `arguments`. Pass the constructor's
/// arguments, or a new model of the same architecture.
template <std::derived_from<Module> Model, class... Arguments>
Model clone(const Model& source, Arguments&&... arguments) {
    const SeedScope keeps_the_stream(0);
    Model copy(std::forward<Arguments>(arguments)...);
    detail::copy_module(source, copy);
    return copy;
}

}  // namespace tilegrad::nn
