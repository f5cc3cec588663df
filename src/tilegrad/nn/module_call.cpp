// What happens around a module's `forward`: errors get the layer's path, and stray layers are noticed.
#include <algorithm>
#include <typeinfo>

#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/fail.hpp"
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
    explicit Running(const Module& module) : earlier_(outermost) {
        if (outermost == nullptr) outermost = &module;
    }
    Running(const Running&) = delete;
    Running& operator=(const Running&) = delete;
    ~Running() { outermost = earlier_; }

    static inline thread_local const Module* outermost = nullptr;

private:
    const Module* earlier_;
};

/// C++ cannot register a member as Python does, and a forgotten layer would be wrong without a sign.
void require_harmless(const Module& stray, const Module& model) {
    constexpr std::string_view cure = "Declare it with TILEGRAD_CHILD(name, layer)";
    if (dynamic_cast<const Dropout*>(&stray) != nullptr && stray.is_training() && !model.is_training()) {
        detail::fail(stray.describe(), "runs inside {} but is not its child, so eval() has not reached it. {}",
                     model.describe(), cure);
    }
    for (const Tensor& parameter : stray.parameters()) {
        const auto is_same = [&](const Tensor& other) { return &other.body() == &parameter.body(); };
        if (!is_tracked(parameter) || std::ranges::any_of(model.parameters(), is_same)) continue;
        detail::fail(stray.describe(),
                     "runs inside {} but is not its child, so it would be neither trained nor saved with it. {}. "
                     "If it is separate on purpose, freeze() it, or call its forward(x)",
                     model.describe(), cure);
    }
}

}  // namespace

Tensor Module::operator()(Tensor x) {
    return call([&] { return forward(std::move(x)); });
}

Tensor Module::call(const std::function<Tensor()>& compute) {
    const Running running(*this);
    if (name_.empty() && Running::outermost != this) require_harmless(*this, *Running::outermost);
    try {
        Tensor y = compute();
        if (detail::output_watcher != nullptr) (*detail::output_watcher)(*this, y);
        return y;
    } catch (const LayerError& error) {
        throw LayerError(error.cause, detail::ModuleTree::joined(name_, error.path), error.layer);
    } catch (const Error& error) {
        // A class of the user's own must reach the handler that waits for it.
        if (name_.empty() || typeid(error) != typeid(Error)) throw;
        throw LayerError(error.what(), name_, describe());
    }
}

Tensor Module::forward(Tensor /*x*/) {  // NOLINT(performance-unnecessary-value-param): overrides move from it
    detail::fail(describe(), "was called with one tensor, but does not define `Tensor forward(Tensor x) override`");
}

}  // namespace tilegrad::nn
