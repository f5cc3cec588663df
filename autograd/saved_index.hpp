// Which tensors a recording has saved, by storage. Only writes ask, so it is built on demand.
#pragma once

#include <map>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

class Recording;
struct Link;

/// Who else holds the data of a tensor, the recording aside.
struct Sharing {
    bool handles = false;  ///< Copies of the handle itself.
    bool views = false;    ///< Other tensors on its storage.
};

class SavedIndex {
public:
    explicit SavedIndex(Recording& recording) : recording_(recording) {}

    Sharing sharing_of(const Tensor& x);
    /// Gives each rule that has saved some of the elements of `x` a copy, so that `x` may be overwritten.
    void copy_saved_values(const Tensor& x);
    /// Likewise, for the ops with `copies_on_write` alone.
    void copy_on_write(const Tensor& x);

private:
    /// The links that have saved a tensor on one storage, by the address of its first element.
    struct SavedLinks {
        std::multimap<std::int64_t, Link*> by_address;
        std::int64_t longest_extent = 0;
    };

    void index_new_entries();
    /// The links that hold a tensor on the storage of `x`. If `only_near`, it leaves out those whose addresses show
    /// that they share no element with `x`.
    std::vector<Link*> links_to(const Tensor& x, bool only_near);
    void give_copy(Link& link, const Tensor& overwritten) const;

    Recording& recording_;
    std::unordered_map<const Storage*, SavedLinks> links_;
    std::unordered_set<const Link*> copied_on_write_;
    std::size_t indexed_entries_ = 0;
};

}  // namespace tilegrad::detail
