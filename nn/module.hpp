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

/// Declares the member `name` of a module as its child, made by the expression that follows. That may use the
/// members above it.
#define TILEGRAD_CHILD(name, ...) decltype(__VA_ARGS__)& name = this->add(#name, __VA_ARGS__)

/// Inside the class of a module, lets `model.child = Class(...)` put another in its place, as `nn::replace` does.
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

/// Stands for a hook of a module. The hook stays when its handle is gone.
class HookHandle {
public:
    /// Stops the hook.
    void remove() const;

private:
    friend class Module;
    std::weak_ptr<detail::ModuleHook> hook_;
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

    /// Has each call of this module end with `hook(module, input, output)`. If that returns a tensor, it becomes
    /// the output. A call with several inputs gives an empty handle for them. Calling `forward` itself runs no
    /// hooks.
    template <std::invocable<Module&, const Tensor&, const Tensor&> Function>
    HookHandle register_forward_hook(Function hook) {
        return add_hook(false, [hook](Module& module, const Tensor& input, const Tensor& output) mutable {
            return result_of([&] { return hook(module, input, output); });
        });
    }
    /// Has each call with one tensor start with `hook(module, input)`. If that returns a tensor, it becomes the
    /// input.
    template <std::invocable<Module&, const Tensor&> Function>
    HookHandle register_forward_pre_hook(Function hook) {
        return add_hook(true, [hook](Module& module, const Tensor& input, const Tensor& /*output*/) mutable {
            return result_of([&] { return hook(module, input); });
        });
    }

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

/// Puts `fresh` in the place of a `child` of the same class, under its name, so that references to the child now
/// find the new one. Make optimizers and Programs afterwards.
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

/// A model of its own with the values, dtypes and modes of `source`, and no hooks. C++ cannot copy a model's
/// members by itself, so the copy is built from `arguments`: those of its constructor, or a new model of the same
/// kind.
template <std::derived_from<Module> Model, class... Arguments>
Model clone(const Model& source, Arguments&&... arguments) {
    const SeedScope keeps_the_stream(0);
    Model copy(std::forward<Arguments>(arguments)...);
    detail::copy_module(source, copy);
    return copy;
}

}  // namespace tilegrad::nn
