#include "tilegrad/framework/tensor.hpp"

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/host_copy.hpp"
#include "tilegrad/framework/read_observer.hpp"
#include "tilegrad/framework/record/trace.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad {

using detail::active_trace;
using detail::require;

void detail::fail_on_empty_handle() {
    fail("Tensor",
         "this tensor is undefined. A default-constructed or moved-from Tensor is undefined, and so is "
         "grad() until Tape::backward reaches that leaf. Ask defined() first");
}

std::int64_t Tensor::size(std::int64_t axis) const { return shape()[detail::checked_axis("size", axis, rank())]; }

Layout Tensor::layout() const {
    const detail::TensorBody& self = body();
    if (self.row_major || self.shape.size() < 3 || self.shape[1] == 1 || self.strides[1] == 0) {
        return Layout::ChannelsFirst;
    }
    bool has_positions = false;
    for (std::size_t axis = 2; axis < self.shape.size(); ++axis) {
        if (self.shape[axis] == 1 || self.strides[axis] == 0) continue;
        if (self.strides[axis] <= self.strides[1]) return Layout::ChannelsFirst;
        has_positions = true;
    }
    return has_positions ? Layout::ChannelsLast : Layout::ChannelsFirst;
}

bool Tensor::is_contiguous(Layout layout) const {
    const detail::TensorBody& self = body();
    if (layout == Layout::ChannelsFirst || self.numel == 0) return self.row_major;
    const Ints dense = detail::dense_strides(self.shape, layout);
    for (std::size_t axis = 0; axis < dense.size(); ++axis) {
        if (self.shape[axis] != 1 && self.strides[axis] != dense[axis]) return false;
    }
    return true;
}

Tensor& Tensor::set_requires_grad(bool required) {
    detail::TensorBody& self = body();
    if (required) detail::require_floating("set_requires_grad", "tensor", *this);
    if (active_trace != nullptr) active_trace->meets_first(&self);
    if (required) self.storage->holds_weights.store(true, std::memory_order_relaxed);
    self.storage->is_trained.store(required, std::memory_order_relaxed);
    if (self.mark.recording == 0) self.mark.version = self.storage->version;
    self.requires_grad = required;
    self.is_declared = true;
    return *this;
}

Tensor Tensor::grad() const {
    if (active_trace != nullptr) active_trace->note_gradient(*this, detail::GradientUse::Read);
    return body().grad;
}

void Tensor::set_grad(Tensor gradient) const {
    if (gradient.defined()) {
        require(gradient.shape() == shape() && gradient.dtype() == dtype(), "set_grad",
                "the gradient is {} {}; expected {} {}, as the tensor is", gradient.dtype(), gradient.shape(),
                dtype(), shape());
        // A tensor that owned itself would never be freed.
        if (gradient.body_ == body_ || gradient.body().grad.defined()) gradient = gradient.detach();
    }
    if (active_trace != nullptr) {
        active_trace->note_gradient(*this,
                                    gradient.defined() ? detail::GradientUse::Set : detail::GradientUse::Drop);
    } else {
        body().awaits_program = false;
    }
    body().grad = std::move(gradient);
}

Tensor Tensor::detach() const {
    static constinit std::atomic<std::uint32_t> last_family = 0;
    Tensor result = detail::alias(*this);
    result.body().family = last_family.fetch_add(1, std::memory_order_relaxed) + 1;
    body().storage->was_detached.store(true, std::memory_order_relaxed);
    return result;
}

void* Tensor::host_address(DType expected, bool for_writing) const {
    require(dtype() == expected, "data", "the tensor is {}, but was asked for {}; convert it with to()", dtype(),
            expected);
    if (active_trace != nullptr) active_trace->note_host_access(*this, for_writing);
    detail::ReadObserver::report(*this);
    if (for_writing) {
        detail::note_write("mutable_data", *this);
        body().storage->is_exposed.store(true, std::memory_order_relaxed);
    }
    return detail::host_data(*this, for_writing);
}

void Tensor::read_values(void* target, DType dtype) const {
    const detail::TensorBody& self = body();
    if (active_trace != nullptr) active_trace->note_host_access(*this, false);
    detail::ReadObserver::report(*this);
    const Ints row_major = detail::dense_strides(self.shape);
    detail::copy_box(self.shape, {detail::host_data(*this, false), self.dtype, self.strides.data()},
                     {static_cast<std::byte*>(target), dtype, row_major.data()});
}

void Tensor::require_one_element() const {
    require(numel() == 1, "item",
            "the tensor has shape {}; expected one element. Use to_vector(), or reduce it first", shape());
}

}  // namespace tilegrad
