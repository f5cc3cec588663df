// Walks over a module and all below it, for the library's own use.
#pragma once

#include <functional>
#include <string>

#include "tilegrad/nn/module.hpp"

namespace tilegrad::detail {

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
            each_module<Node>(*child, visitor, {joined(place.path, child->name_), place.depth + 1});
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

    static const std::string& name_of(const nn::Module& module) { return module.name_; }
};

/// Told of each output of `Module::operator()` on this thread.
using OutputWatcher = std::function<void(const nn::Module& module, const Tensor& output)>;
inline constinit thread_local const OutputWatcher* output_watcher = nullptr;

}  // namespace tilegrad::detail
