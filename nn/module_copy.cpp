// Replacing a child, and cloning a model.
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/nn/module_tree.hpp"

namespace tilegrad::detail {
namespace {

std::map<std::string, ModuleTree::Slot*> slots_by_path(const nn::Module& root) {
    std::map<std::string, ModuleTree::Slot*> slots;
    ModuleTree::each_slot(root, [&](const std::string& path, ModuleTree::Slot& slot) { slots[path] = &slot; });
    return slots;
}

std::map<std::string, const nn::Module*> modules_by_path(const nn::Module& root) {
    std::map<std::string, const nn::Module*> modules;
    ModuleTree::each_module(
        root, [&](const auto& place, const nn::Module& module) { modules[place.path] = &module; }, {});
    return modules;
}

/// Layers without tensors, and options such as a stride, may differ too.
void require_same_layers(const nn::Module& source, const nn::Module& target) {
    auto originals = modules_by_path(source);
    auto copies = modules_by_path(target);
    for (const auto& entry : originals) copies.try_emplace(entry.first);
    const auto describe = [](const nn::Module* module) {
        return module != nullptr ? module->describe() : "no layer";
    };
    for (const auto& [path, copy] : copies) {
        const nn::Module* const original = originals[path];
        require(original != nullptr && copy != nullptr && typeid(*original) == typeid(*copy) &&
                    describe(original) == describe(copy),
                "clone",
                "at '{}', the source has {}, but the arguments build {}. Pass a new model with the source's layers",
                path, describe(original), describe(copy));
    }
}

}  // namespace

std::string ModuleTree::hand_over(nn::Module& old, nn::Module& fresh) {
    std::string name = old.place_.name;
    const auto retire = [](const Place& /*place*/, nn::Module& module) {
        for (const auto& slot : module.slots_) slot->value = Tensor();
        module.place_.is_vacated = true;
        ++*module.revision_;
    };
    auto& kept = fresh.replaced_;
    // The old list grows with each replacement, so it is taken over and not copied.
    old.replaced_.insert(old.replaced_.end(), kept.begin(), kept.end());
    kept.swap(old.replaced_);
    kept.insert(kept.end(), old.slots_.begin(), old.slots_.end());
    each_module(old, retire, {});
    for (auto& child : old.children_) kept.emplace_back(std::move(child));
    return name;
}

std::string hand_over(nn::Module& old, nn::Module& fresh) { return ModuleTree::hand_over(old, fresh); }
void set_name(nn::Module& module, std::string name) { ModuleTree::set_name(module, std::move(name)); }

void require_replaceable(const nn::Module& old, const nn::Module& fresh, const std::type_info& stated) {
    for (const nn::Module* module : {&old, &fresh}) {
        if (typeid(*module) == stated) continue;
        fail("replace",
             "{} is of a derived class, and a child can be replaced only by one of its own class. Declare the "
             "child with the class that it is to have, or change its output with a hook",
             module->describe());
    }
}

void copy_module(const nn::Module& source, nn::Module& target) {
    const auto originals = slots_by_path(source);
    const auto copies = slots_by_path(target);
    StateMismatch mismatch;
    for (const auto& entry : originals) {
        if (!copies.contains(entry.first)) mismatch.extra.push_back(entry.first);
    }
    for (const auto& entry : copies) {
        if (!originals.contains(entry.first)) mismatch.missing.push_back(entry.first);
    }
    require(mismatch.empty(), "clone", "the arguments build a model with other tensors than the source has:\n{}",
            mismatch);

    std::unordered_map<const TensorBody*, Tensor> copy_of;
    std::unordered_set<const TensorBody*> taken;
    std::unordered_set<const Storage*> sources;
    for (const auto& entry : originals) sources.insert(entry.second->value.body().storage);
    for (const auto& [path, slot] : copies) {
        const Tensor& original = originals.at(path)->value;
        const auto [shared, is_first] = copy_of.try_emplace(&original.body(), slot->value);
        if (is_first) {
            Tensor& copy = shared->second;
            // Where it can, the tensor stays, since the model's constructor may have kept a handle.
            if (!taken.insert(&copy.body()).second || copy.shape() != original.shape() ||
                sources.contains(copy.body().storage))
                copy = original.detach().clone();
            if (is_floating(original.dtype())) ModuleTree::convert_in_place(copy, original.dtype());
            copy.detach().copy_from(original.detach());
            if (slot->is_parameter) copy.set_requires_grad(original.requires_grad());
        }
        slot->value = shared->second;
        slot->is_frozen = originals.at(path)->is_frozen;
    }

    require_same_layers(source, target);
    const auto modules = modules_by_path(source);
    target.visit(
        [&](const std::string& path, nn::Module& module) { module.train(modules.at(path)->is_training()); });
}

}  // namespace tilegrad::detail
