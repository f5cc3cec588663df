// What happens around a module's `forward`: hooks run, errors get the layer's path, and stray layers are noticed.
#include <typeinfo>
#include <unordered_set>

#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/record/trace.hpp"
#include "tilegrad/framework/warn.hpp"
#include "tilegrad/nn/dropout.hpp"
#include "tilegrad/nn/module_tree.hpp"

namespace tilegrad::nn {
namespace {

/// An Error that has passed through modules, each of which puts its name before the path.
struct LayerError : Error {
    std::string cause;
    std::string path;
    std::string layer;

    LayerError(const std::string& first_message, const std::string& layer_path, const std::string& description)
        : Error(fmt::format("{} [in {}: {}]", first_message, layer_path, description)),
          cause(first_message),
          path(layer_path),
          layer(description) {}
};

/// Knows the outermost module that this thread is running.
class Running {
public:
    explicit Running(const Module& module) : module_(module) {
        if (outermost == nullptr) outermost = this;
    }
    Running(const Running&) = delete;
    Running& operator=(const Running&) = delete;
    ~Running() {
        if (outermost == this) outermost = nullptr;
    }

    const Module& module() const { return module_; }
    /// Whether `parameter` is one of the module's. They are listed again only if it is not found, since `forward`
    /// may have assigned it.
    bool has_parameter(const Tensor& parameter) {
        if (parameters_.contains(&parameter.body())) return true;
        for (const Tensor& own : module_.parameters()) parameters_.insert(&own.body());
        return parameters_.contains(&parameter.body());
    }

    static inline thread_local Running* outermost = nullptr;

private:
    const Module& module_;
    std::unordered_set<const detail::TensorBody*> parameters_;
};

/// C++ cannot register a member as Python does, and a forgotten layer would be wrong without a sign.
void require_harmless(const Module& stray, Running& running) {
    const Module& model = running.module();
    constexpr std::string_view cure = "Declare it with TILEGRAD_CHILD(name, layer)";
    if (dynamic_cast<const Dropout*>(&stray) != nullptr && stray.is_training() && !model.is_training()) {
        detail::fail(stray.describe(), "runs inside {} but is not its child, so eval() has not reached it. {}",
                     model.describe(), cure);
    }
    for (const Tensor& parameter : stray.parameters()) {
        if (!is_tracked(parameter) || running.has_parameter(parameter)) continue;
        detail::fail(stray.describe(),
                     "runs inside {} but is not its child, so it would be neither trained nor saved with it. {}. "
                     "If it is separate on purpose, freeze() it, or call its forward(x)",
                     model.describe(), cure);
    }
}

using Slot = detail::ModuleTree::Slot;

/// The parameter in `slot` was assigned the data of another weight, which no tape has seen.
void report_borrowed_weight(const Module& module, const Slot& slot) {
    detail::require(
        slot.value.body().family != 0, module.describe(),
        "its '{}' is a view of another weight that was taken outside the tape, so its gradient would be "
        "lost. Take the view inside forward(), assign the parameter itself to share it, or assign a "
        "clone(). If it is not to be trained, freeze() it",
        slot.name);
    detail::warn(module.describe(),
                 "its '{}' is the detached data of another weight, and is not trained. Assign the parameter itself "
                 "to share it, or a clone() to train it apart. If it is not to be trained, freeze() it",
                 slot.name);
}

/// A run keeps the tensor that the trace has found in `slot`.
void watch(detail::Trace& trace, const std::shared_ptr<Slot>& slot) {
    const Tensor& x = slot->value;
    if ((x.defined() && !trace.is_outside(x)) || !trace.meets_first(slot.get())) return;
    const auto holds = [watched = std::weak_ptr(slot), body = x.defined() ? &x.body() : nullptr,
                        data = x.defined() ? x.body().data : nullptr,
                        strides = x.defined() ? x.strides() : Ints()] {
        const std::shared_ptr<Slot> now = watched.lock();
        if (now == nullptr || !now->value.defined()) return now == nullptr || body == nullptr;
        const detail::TensorBody& own = now->value.body();
        // Another leaf on the same data would take the gradient.
        return own.data == data && own.strides == strides && (&own == body || !own.requires_grad);
    };
    const auto warn = [name = slot->name] {
        detail::warn(
            "Program",
            "a layer's '{}' has been assigned another tensor since the Program was made, but its runs go on "
            "with the old one. Write the values with copy_from(), or make the Program again",
            name);
    };
    trace.guards.push_back({holds, warn});
}

/// A run keeps the layer and the hooks that the trace has found.
void watch_revision(detail::Trace& trace, const Module& module) {
    const std::shared_ptr<int>& revision = detail::ModuleTree::revision_of(module);
    if (!trace.meets_first(revision.get())) return;
    const auto warn = [] {
        detail::warn("Program",
                     "a layer has been replaced or added, or its hooks have changed, since the Program was made. "
                     "Its runs go on as before; make the Program again");
    };
    trace.guards.push_back({[revision, traced = *revision] { return *revision == traced; }, warn});
}

/// What a traced function does to hooks, it does in every call.
void note_changed_hooks(int& revision) { revision += detail::active_trace == nullptr ? 1 : 0; }

void check_slot(const Module& module, const std::shared_ptr<Slot>& slot) {
    if (detail::active_recording != nullptr && !detail::ModuleTree::adopt_assigned(*slot))
        report_borrowed_weight(module, *slot);
    if (detail::active_trace != nullptr) watch(*detail::active_trace, slot);
}

}  // namespace

void HookHandle::remove() const {
    const auto hook = hook_.lock();
    if (hook != nullptr && !std::exchange(hook->is_removed, true)) note_changed_hooks(*hook->revision);
}

HookHandle Module::add_hook(bool runs_before,
                            std::function<Tensor(Module&, const Tensor&, const Tensor&)> function) {
    // Removed hooks go only when the list is full, so that adding many does not scan it for each.
    if (hooks_.size() == hooks_.capacity()) {
        std::erase_if(hooks_, [](const auto& hook) { return hook->is_removed; });
        hooks_.reserve(2 * hooks_.size());
    }
    note_changed_hooks(*revision_);
    HookHandle handle;
    handle.hook_ = hooks_.emplace_back(
        std::make_shared<detail::ModuleHook>(detail::ModuleHook{runs_before, std::move(function), revision_}));
    return handle;
}

Tensor Module::run_hooks(bool before, const Tensor& input, Tensor value) {
    // A hook may add another.
    for (const auto& hook : std::vector(hooks_)) {
        if (hook->runs_before != before || hook->is_removed) continue;
        Tensor result = hook->function(*this, before ? value : input, value);
        if (result.defined()) value = std::move(result);
    }
    return value;
}

Tensor Module::operator()(Tensor x) {
    Tensor input;
    if (!hooks_.empty()) input = x = run_hooks(true, {}, std::move(x));
    return call_on(input, [&] { return forward(std::move(x)); });
}

Tensor Module::call(const std::function<Tensor()>& compute) { return call_on({}, compute); }

Tensor Module::call_on(const Tensor& input, const std::function<Tensor()>& compute) {
    detail::require(!place_.is_vacated, place_.name,
                    "this layer has been moved out of its model, or was part of one that has been replaced");
    Running running(*this);
    const bool is_outermost = &Running::outermost->module() == this;
    const detail::CallSiteScope site(detail::is_recording() ? detail::site_of_child(place_.name)
                                                            : detail::call_site);
    if (detail::active_trace != nullptr) watch_revision(*detail::active_trace, *this);
    if (place_.name.empty() && !is_outermost) require_harmless(*this, *Running::outermost);
    try {
        for (const auto& slot : slots_) check_slot(*this, slot);
        Tensor y = hooks_.empty() ? compute() : run_hooks(false, input, compute());
        // Layers may have been called by their `forward`, which checks nothing. They may get their weights there
        // too.
        if (is_outermost) detail::ModuleTree::each_owned_slot(*this, check_slot);
        if (detail::output_watcher != nullptr) (*detail::output_watcher)(*this, y);
        return y;
    } catch (const LayerError& error) {
        throw LayerError(error.cause, detail::ModuleTree::joined(place_.name, error.path), error.layer);
    } catch (const Error& error) {
        // A class of the user's own must reach the handler that waits for it.
        if (place_.name.empty() || typeid(error) != typeid(Error)) throw;
        throw LayerError(error.what(), place_.name, describe());
    }
}

Tensor Module::forward(Tensor /*x*/) {  // NOLINT(performance-unnecessary-value-param): overrides move from it
    detail::fail(describe(), "was called with one tensor, but does not define `Tensor forward(Tensor x) override`");
}

}  // namespace tilegrad::nn
