// Which tensors a recording has saved, by storage. Only compound assignment asks, so it is built on demand.
#pragma once

#include <unordered_map>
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

private:
    /// The links that hold a tensor on the storage of `x`.
    std::vector<Link*>& links_to(const Tensor& x);

    Recording& recording_;
    std::unordered_map<const Storage*, std::vector<Link*>> links_;
    std::size_t indexed_entries_ = 0;
};

}  // namespace tilegrad::detail
