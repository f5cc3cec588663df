#include "tilegrad/nn/module.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <typeinfo>
#include <unordered_map>
#include <unordered_set>

#include "tilegrad/autograd/recording.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/record/trace.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/framework/warn.hpp"
#include "tilegrad/nn/module_tree.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"

namespace tilegrad::detail {

void ModuleTree::convert_in_place(const Tensor& tensor, DType dtype) {
    if (!is_floating(tensor.dtype()) || tensor.dtype() == dtype) return;
    replace_data(tensor, detail::converted(tensor, dtype));
}

void ModuleTree::replace_data(const Tensor& tensor, const Tensor& values) {
    detail::TensorBody& body = tensor.body();
    detail::TensorBody& other = values.body();
    std::swap(body.dtype, other.dtype);
    std::swap(body.row_major, other.row_major);
    std::swap(body.data, other.data);
    std::swap(body.storage, other.storage);
    std::swap(body.strides, other.strides);
    other.storage->is_superseded = true;
    body.storage->holds_weights = true;
    body.storage->is_trained = body.requires_grad;
    body.mark = {};
    if (body.grad.defined()) body.grad = detail::converted(body.grad, body.dtype);
}

nn::Module& ModuleTree::attach(nn::Module& parent, std::string name, std::unique_ptr<nn::Module> child) {
    return parent.adopt(std::move(name), std::move(child));
}

void ModuleTree::detach(nn::Module& parent, const nn::Module& child) {
    ++*parent.revision_;
    parent.names_.erase(child.place_.name);
    std::erase_if(parent.children_, [&](const auto& own) { return own.get() == &child; });
}

bool ModuleTree::adopt_assigned(Slot& slot) {
    if (!slot.is_parameter || slot.is_frozen || !slot.value.defined()) return true;
    const TensorBody& body = slot.value.body();
    // A weight that a running tape has computed passes its gradient on, as in a hypernetwork.
    if (body.is_declared || !is_floating(body.dtype) || Recording::find(body.mark.recording) != nullptr)
        return true;
    Storage& storage = *body.storage;
    if (storage.holds_weights && !storage.references.is_sole() && !storage.is_divided) return false;
    storage.is_divided |= body.is_view;
    if (repeats_elements(slot.value)) slot.value = slot.value.detach().clone();
    slot.value.set_requires_grad();
    return true;
}

}  // namespace tilegrad::detail

namespace tilegrad::nn {
namespace {

using detail::ModuleTree;

/// Calls `visitor(path, parameter)` once for each parameter, however many modules share it.
template <class Visitor>
void each_parameter(const Module& root, const Visitor& visitor) {
    std::unordered_set<const detail::TensorBody*> seen;
    ModuleTree::each_slot(root, [&](const std::string& path, ModuleTree::Slot& slot) {
        ModuleTree::adopt_assigned(slot);
        if (slot.is_parameter && seen.insert(&slot.value.body()).second) visitor(path, slot.value);
    });
}

/// Takes the keys of a shared parameter out of `own` where `state` has another of its keys instead.
void drop_absent_tied_keys(const Module& root, NamedTensors& own, const NamedTensors& state) {
    // By the first key of each tensor, so that warnings come in the same order in every run.
    std::map<std::string, std::vector<std::string>> keys;
    std::unordered_map<const detail::TensorBody*, std::string> first_keys;
    ModuleTree::each_slot(root, [&](const std::string& path, const ModuleTree::Slot& slot) {
        if (own.contains(path))
            keys[first_keys.try_emplace(&slot.value.body(), path).first->second].push_back(path);
    });
    for (auto& [first, tied] : keys) {
        const auto absent =
            std::ranges::partition(tied, [&](const std::string& key) { return state.contains(key); });
        if (absent.size() == tied.size()) continue;
        const std::string& last = *std::max_element(tied.begin(), absent.begin());
        for (const std::string& key : std::ranges::subrange(tied.begin(), absent.begin())) {
            const Tensor& a = state.at(key);
            const Tensor& b = state.at(last);
            if (key == last || !a.defined() || !b.defined() || a.shape() != b.shape() || detail::active_trace)
                continue;
            if (sum(where(isnan(a), logical_not(isnan(b)), a != b)).item<std::int64_t>() == 0) continue;
            detail::warn("load_state_dict",
                         "'{}' and '{}' are one shared tensor, but the state has different values for them, and "
                         "those of the second are loaded. Do not share it, or erase one of the keys",
                         key, last);
        }
        for (const std::string& key : absent) own.erase(key);
    }
}

/// What to change so that a state loads.
std::string mismatch_cure(const StateMismatch& mismatch) {
    if (!mismatch.misshapen.empty()) {
        return "Build the model with the saved sizes. To replace a layer, erase its keys and load with "
               "{.strict = false}";
    }
    // PyTorch's DataParallel and torch.compile put a prefix before every key.
    const std::string prefix =
        mismatch.extra.empty() ? "" : mismatch.extra[0].substr(0, mismatch.extra[0].find('.') + 1);
    const auto with_prefix = [&](const std::string& key) {
        return std::ranges::binary_search(mismatch.extra, prefix + key);
    };
    if (!mismatch.missing.empty() && std::ranges::all_of(mismatch.missing, with_prefix)) {
        return fmt::format("To match the keys, remove \"{}\" from the start of the saved ones", prefix);
    }
    return "Name the children as the keys do, or load what matches with {.strict = false}";
}

}  // namespace

Module::~Module() = default;

std::string Module::describe() const {
    const char* mangled = typeid(*this).name();
    const std::unique_ptr<char, void (*)(void*)> readable(abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr),
                                                          std::free);
    const std::string name = readable ? readable.get() : mangled;
    const std::size_t scope_end = name.rfind("::", name.find('<'));
    return scope_end == std::string::npos ? name : name.substr(scope_end + 2);
}

Tensors Module::parameters() const {
    Tensors all;
    each_parameter(*this, [&](const std::string& /*path*/, const Tensor& parameter) { all.push_back(parameter); });
    return all;
}

Tensors Module::trainable_parameters() const {
    Tensors trainable = parameters();
    std::erase_if(trainable, [](const Tensor& parameter) { return !parameter.requires_grad(); });
    return trainable;
}

NamedTensors Module::named_parameters() const {
    NamedTensors named;
    each_parameter(*this, [&](const std::string& path, const Tensor& parameter) { named[path] = parameter; });
    return named;
}

NamedTensors Module::named_buffers() const {
    NamedTensors named;
    ModuleTree::each_slot(*this, [&](const std::string& path, const Slot& slot) {
        if (!slot.is_parameter) named[path] = slot.value;
    });
    return named;
}

void Module::visit(const std::function<void(const std::string& path, Module& module)>& visitor) {
    ModuleTree::each_module(*this, [&](const auto& place, Module& module) { visitor(place.path, module); }, {});
}

NamedTensors Module::state_dict() const {
    NamedTensors state;
    ModuleTree::each_slot(*this, [&](const std::string& path, const Slot& slot) {
        if (slot.persistence == Persistence::None) return;
        detail::require(state.emplace(path, slot.value.detach()).second, "state_dict",
                        "two tensors have the path '{}'; rename one", path);
    });
    return state;
}

StateMismatch Module::load_state_dict(const NamedTensors& state, const LoadOptions& options) {
    NamedTensors own = state_dict();
    ModuleTree::each_slot(*this, [&](const std::string& path, const Slot& slot) {
        if (slot.persistence == Persistence::Optional && !state.contains(path)) own.erase(path);
    });
    drop_absent_tied_keys(*this, own, state);
    StateMismatch mismatch = detail::compare_states(own, state);
    if (options.strict ? !mismatch.empty() : !mismatch.misshapen.empty()) {
        detail::fail("load_state_dict", "the saved state does not fit, so nothing was loaded:\n{}\n{}", mismatch,
                     mismatch_cure(mismatch));
    }
    detail::copy_state(own, state);
    return mismatch;
}

void Module::train(bool training) {
    if (place_.is_vacated) return;  // The mode went along with the module.
    if (detail::active_trace != nullptr) detail::active_trace->meets_first(training_.get());
    *training_ = training;
    for (const auto& child : children_) child->train(training);
}

bool Module::is_training() const {
    if (detail::active_trace != nullptr) {
        detail::active_trace->note_flag(
            training_, fmt::format("it was made with {0} in {1} mode, and its runs stay in that mode, though the "
                                   "module has left it. Make a Program for each mode, and call {2}() at the start "
                                   "of its function",
                                   describe(), *training_ ? "training" : "eval", *training_ ? "train" : "eval"));
    }
    return *training_;
}

void Module::freeze() {
    ModuleTree::each_slot(*this, [](const std::string& /*path*/, Slot& slot) {
        slot.is_frozen = true;
        if (slot.is_parameter) slot.value.set_requires_grad(false).set_grad({});
    });
}

void Module::unfreeze() {
    ModuleTree::each_slot(*this, [](const std::string& /*path*/, Slot& slot) {
        slot.is_frozen = false;
        if (slot.is_parameter) slot.value.set_requires_grad();
    });
}

void Module::zero_grad() {
    for (const auto& slot : slots_) {
        if (slot->is_parameter && slot->value.defined()) slot->value.set_grad({});
    }
    for (const auto& child : children_) child->zero_grad();
}

void Module::to(DType dtype) {
    detail::require(is_floating(dtype), "Module::to", "got {}, expected a floating dtype", dtype);
    ModuleTree::each_slot(*this, [=](const std::string& /*path*/, const Slot& slot) {
        ModuleTree::convert_in_place(slot.value, dtype);
    });
}

Tensor& Module::add_parameter(std::string name, Tensor value) {
    auto claimed = free_name(name);
    if (value.defined()) {
        detail::require_floating("add_parameter", name, value);
        if (!value.requires_grad()) value = detail::alias(value).set_requires_grad();
    }
    slots_.push_back(std::make_shared<Slot>(Slot{std::move(name), std::move(value), true, Persistence::Required}));
    names_.insert(std::move(claimed));
    return slots_.back()->value;
}

Tensor& Module::add_buffer(std::string name, Tensor value, Persistence persistence) {
    auto claimed = free_name(name);
    if (value.defined()) value.body().storage->holds_weights = true;
    slots_.push_back(std::make_shared<Slot>(Slot{std::move(name), std::move(value), false, persistence}));
    names_.insert(std::move(claimed));
    return slots_.back()->value;
}

Module& Module::adopt(std::string name, std::unique_ptr<Module> child) {
    auto claimed = free_name(name);
    // What a traced function adds, it adds before it uses it.
    if (detail::active_trace == nullptr) ++*revision_;
    child->place_.name = std::move(name);
    children_.push_back(std::move(child));
    names_.insert(std::move(claimed));
    return *children_.back();
}

std::set<std::string>::node_type Module::free_name(const std::string& name) const {
    detail::require(!name.empty(), "Module", "a child, parameter or buffer needs a name");
    detail::require(!names_.contains(name), "Module", "the name '{}' is already taken in this module", name);
    return std::set{name}.extract(name);
}

}  // namespace tilegrad::nn
