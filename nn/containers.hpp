// Modules that contain other modules.
#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tilegrad/nn/lambda.hpp"

namespace tilegrad::detail {
/// `index` in [0, count); a negative one counts from the end.
std::size_t checked_child_index(std::int64_t index, std::size_t count);
/// Reports that `key` is not among `keys`.
[[noreturn]] void fail_on_child_key(const std::string& key, const std::vector<std::string>& keys);
}  // namespace tilegrad::detail

namespace tilegrad::nn {

/// A list of child modules of type `Item`, or derived from it. It has no `forward`: call the children from your
/// own.
template <std::derived_from<Module> Item = Module>
class ModuleList : public Module {
public:
    /// An iterator over the children, for a range-based `for`.
    class Iterator {
    public:
        /// @cond
        Item& operator*() const { return **place_; }
        Iterator& operator++() {
            ++place_;
            return *this;
        }
        bool operator==(const Iterator&) const = default;
        /// @endcond

    private:
        friend class ModuleList;
        explicit Iterator(Item* const* place) : place_(place) {}

        Item* const* place_;
    };

    ModuleList() = default;
    /// Makes `count` children, each constructed separately from `arguments`.
    template <class... Arguments>
    explicit ModuleList(std::int64_t count, const Arguments&... arguments) {
        for (std::int64_t i = 0; i < count; ++i) push_back(Item(arguments...));
    }

    /// Moves `child` to the end of the list, with its index as its name, and returns a reference to it.
    template <std::derived_from<Item> Child>
    Child& push_back(Child child) {
        return push_back(std::to_string(items_.size()), std::move(child));
    }
    /// Moves `child` to the end of the list under `name`, and returns a reference to it.
    template <std::derived_from<Item> Child>
    Child& push_back(std::string name, Child child) {
        Child& placed = add(std::move(name), std::move(child));
        items_.push_back(&placed);
        return placed;
    }

    /// The child at `index`; a negative index counts from the end.
    Item& operator[](std::int64_t index) const {
        return *items_[detail::checked_child_index(index, items_.size())];
    }
    /// The number of children.
    std::int64_t size() const { return static_cast<std::int64_t>(items_.size()); }
    /// An iterator to the first child.
    Iterator begin() const { return Iterator(items_.data()); }
    /// An iterator past the last child.
    Iterator end() const { return Iterator(items_.data() + items_.size()); }

    std::string describe() const override { return "ModuleList"; }

private:
    std::vector<Item*> items_;
};

/// A map from names to child modules of type `Item`, or derived from it. It has no `forward`: call the children
/// from your own.
template <std::derived_from<Module> Item = Module>
class ModuleDict : public Module {
public:
    /// Moves `child` into the map under `key`, which must be new, and returns a reference to it.
    template <std::derived_from<Item> Child>
    Child& insert(const std::string& key, Child child) {
        Child& placed = add(key, std::move(child));
        keys_.push_back(key);
        items_.emplace(key, &placed);
        return placed;
    }
    /// The child under `key`. Fails if there is none.
    Item& operator[](const std::string& key) const {
        const auto found = items_.find(key);
        if (found == items_.end()) detail::fail_on_child_key(key, keys_);
        return *found->second;
    }
    /// Whether a child has that key.
    bool contains(const std::string& key) const { return items_.contains(key); }
    /// The keys, in the order of insertion.
    const std::vector<std::string>& keys() const { return keys_; }

    std::string describe() const override { return "ModuleDict"; }

private:
    std::vector<std::string> keys_;
    std::map<std::string, Item*> items_;
};

/// Runs its children in order, feeding each one's output to the next.
class Sequential : public ModuleList<> {
public:
    TILEGRAD_ASSIGNABLE(Sequential);
    /// Each of `layers` is a module, or a function from a tensor to a tensor.
    template <class... Layers>
    explicit Sequential(Layers... layers) {
        (append(std::move(layers)), ...);
    }

    Tensor forward(Tensor x) override;
    std::string describe() const override { return "Sequential"; }

private:
    template <class Layer>
    void append(Layer layer) {
        if constexpr (std::derived_from<Layer, Module>) {
            push_back(std::move(layer));
        } else {
            push_back(Lambda(std::move(layer)));
        }
    }
};

}  // namespace tilegrad::nn
