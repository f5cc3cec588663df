// Walks over a module and all below it, for the library's own use.
#pragma once

#include <functional>
#include <string>

#include "tilegrad/nn/module.hpp"

namespace tilegrad::detail {

struct ModuleHook {
    bool runs_before;
    std::function<Tensor(nn::Module& module, const Tensor& input, const Tensor& output)> function;
    std::shared_ptr<int> revision;  ///< Of its module.
    bool is_removed = false;
};

struct ModuleTree {
    using Slot = nn::Module::Slot;

    /// Where a module stands below the root of a walk.
    struct Place {
        std::string path;
        int depth = 0;
    };

    static std::string joined(const std::string& path, const std::string& name) {
        return path.empty() || name.empty() ? path + name : path + '.' + name;
    }

    /// Calls `visitor(place, module)`, parents first. `Node` is nn::Module, const or not.
    template <class Node, class Visitor>
    static void each_module(Node& root, const Visitor& visitor, const Place& place) {
        visitor(place, root);
        for (const auto& child : root.children_) {
            each_module<Node>(*child, visitor, {joined(place.path, child->place_.name), place.depth + 1});
        }
    }

    /// Calls `visitor(path, slot)` for each parameter and buffer that is not left out.
    template <class Visitor>
    static void each_slot(const nn::Module& root, const Visitor& visitor) {
        const auto own_slots = [&](const Place& place, const nn::Module& module) {
            for (const auto& slot : module.slots_) {
                if (slot->value.defined()) visitor(joined(place.path, slot->name), *slot);
            }
        };
        each_module(root, own_slots, {});
    }

    /// Calls `visitor(module, slot)` for each slot here and below, without the cost of paths.
    template <class Visitor>
    static void each_owned_slot(const nn::Module& root, const Visitor& visitor) {
        for (const auto& slot : root.slots_) visitor(root, slot);
        for (const auto& child : root.children_) each_owned_slot(*child, visitor);
    }

    /// Makes a leaf of a plain tensor that was assigned to a parameter. False if that is another weight's data.
    static bool adopt_assigned(Slot& slot);

    /// Converts the body that all handles to `tensor` share, so that shared parameters stay shared.
    static void convert_in_place(const Tensor& tensor, DType dtype);
    /// Gives that body the data and the dtype of `values`, which has its shape and is of no use afterwards.
    static void replace_data(const Tensor& tensor, const Tensor& values);
    /// Adds a child to a module that has been built, and destroys it again.
    static nn::Module& attach(nn::Module& parent, std::string name, std::unique_ptr<nn::Module> child);
    static void detach(nn::Module& parent, const nn::Module& child);
    static std::string hand_over(nn::Module& old, nn::Module& fresh);
    static void set_name(nn::Module& module, std::string name) { module.place_.name = std::move(name); }
    static const std::shared_ptr<int>& revision_of(const nn::Module& module) { return module.revision_; }

    static const std::string& name_of(const nn::Module& module) { return module.place_.name; }
};

/// Told of each output of `Module::operator()` on this thread.
using OutputWatcher = std::function<void(const nn::Module& module, const Tensor& output)>;
inline constinit thread_local const OutputWatcher* output_watcher = nullptr;

}  // namespace tilegrad::detail
