#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

/// Keeps a tensor's data alive for a view, and tells tapes that it may change while a mutable view lives.
class ViewHold {
public:
    ViewHold(const Tensor& tensor, bool writes) : tensor_(tensor.detach()), writers_(writes ? 1 : 0) {
        tensor_.body().storage->open_writers += writers_;
        ++tensor_.body().storage->open_views;
        if (writes) tensor_.body().storage->is_exposed = true;
    }
    ViewHold(const ViewHold&) = delete;
    ViewHold& operator=(const ViewHold&) = delete;
    ~ViewHold() {
        tensor_.body().storage->open_writers -= writers_;
        --tensor_.body().storage->open_views;
    }

private:
    Tensor tensor_;
    int writers_;
};

}  // namespace tilegrad::detail
