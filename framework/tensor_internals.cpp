#include "tilegrad/framework/tensor_internals.hpp"

#include <algorithm>
#include <new>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/memory.hpp"

namespace tilegrad::detail {
namespace {

/// A body without storage, owned by a handle from the start so that a later failure frees it.
[[gnu::always_inline]] inline Tensor new_handle() {
    return adopt_body(new (take_block(sizeof(TensorBody))) TensorBody);
}

void set_axes(TensorBody& body, const Shape& shape, const Ints& strides) {
    body.shape = shape;
    body.strides = strides;
    std::int64_t count = 1;
    bool row_major = true;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        row_major &= shape[axis] == 1 || strides[axis] == count;
        count *= shape[axis];
    }
    body.numel = count;
    body.row_major = row_major || count == 0;
}

/// As `new_handle`, with the dtype and axes of `model`.
[[gnu::always_inline]] inline Tensor new_handle_like(const TensorBody& model) {
    Tensor result = new_handle();
    TensorBody& body = result.body();
    body.dtype = model.dtype;
    body.row_major = model.row_major;
    body.numel = model.numel;
    body.shape = model.shape;
    body.strides = model.strides;
    return result;
}

void give_storage(TensorBody& body, DType dtype) {
    body.dtype = dtype;
    body.storage = Storage::allocate(body.numel * size_of(dtype));
    body.data = body.storage->data;
}

void share_storage(TensorBody& body, const TensorBody& base) {
    base.storage->references.retain();
    body.storage = base.storage;
    body.data = base.data;
    body.dtype = base.dtype;
    body.family = base.family;
    body.mark.version = base.storage->version;
}

Tensor new_dense_tensor(const Shape& shape, const Ints& strides, DType dtype) {
    Tensor result = new_handle();
    set_axes(result.body(), shape, strides);
    give_storage(result.body(), dtype);
    return result;
}

[[gnu::noinline]] Tensor new_tensor_in_order_of(const TensorBody& model, DType dtype) {
    return new_dense_tensor(model.shape, dense_strides(model.shape, memory_order(model.shape, model.strides)),
                            dtype);
}

int kind_of(DType dtype) { return is_floating(dtype) ? 2 : static_cast<int>(dtype != DType::Bool); }

}  // namespace

// This and `new_tensor_like` are a quarter of a tiny op, so the allocator is inlined into them.
[[gnu::flatten]] void destroy(TensorBody* body) noexcept {
    if (body->storage != nullptr) body->storage->release();
    body->~TensorBody();
    give_block(reinterpret_cast<std::byte*>(body), sizeof(TensorBody));
}

Tensor new_tensor(std::string_view op, const Shape& shape, DType dtype, Layout layout) {
    element_count(op, shape);
    return new_dense_tensor(shape, dense_strides(shape, layout), dtype);
}

Tensor new_tensor(std::string_view op, const Shape& shape, DType dtype, const Ints& order) {
    element_count(op, shape);
    return new_dense_tensor(shape, dense_strides(shape, order), dtype);
}

[[gnu::flatten]] Tensor new_tensor_like(const Tensor& model, DType dtype) {
    const TensorBody& from = model.body();
    if (!from.row_major) return new_tensor_in_order_of(from, dtype);
    Tensor result = new_handle_like(from);
    give_storage(result.body(), dtype);
    return result;
}

Tensor adopt_storage(Storage* storage, std::byte* data, DType dtype, const Shape& shape, const Ints& strides) {
    Tensor result = new_handle();
    TensorBody& body = result.body();
    set_axes(body, shape, strides);
    // Last, so that after a failure the reference is still the caller's.
    body.storage = storage;
    body.data = data;
    body.dtype = dtype;
    return result;
}

Tensor alias(const Tensor& x) {
    Tensor result = new_handle_like(x.body());
    share_storage(result.body(), x.body());
    return result;
}

Tensor strided_view(const Tensor& base, const Shape& shape, const Ints& strides, std::int64_t offset) {
    Tensor result = new_handle();
    TensorBody& body = result.body();
    share_storage(body, base.body());
    set_axes(body, shape, strides);
    body.is_view = true;
    if (body.numel > 0) body.data += offset * static_cast<std::int64_t>(size_of(body.dtype));
    return result;
}

Tensor permuted_view(const Tensor& x, const Ints& order) {
    Shape shape = order;
    Ints strides = order;
    for (std::size_t i = 0; i < order.size(); ++i) {
        shape[i] = x.shape()[order[i]];
        strides[i] = x.strides()[order[i]];
    }
    return strided_view(x, shape, strides);
}

Tensor narrowed_view(const Tensor& x, int axis, std::int64_t begin, std::int64_t length) {
    Shape shape = x.shape();
    shape[axis] = length;
    return strided_view(x, shape, x.strides(), begin * x.strides()[axis]);
}

Tensor broadcast_view(std::string_view op, const Tensor& x, const Shape& shape) {
    element_count(op, shape);
    const Shape& own = x.shape();
    bool fits = own.size() <= shape.size();
    Ints strides(shape.size(), 0);
    for (std::size_t axis = 0; fits && axis < own.size(); ++axis) {
        const std::size_t place = shape.size() - own.size() + axis;
        if (own[axis] == shape[place]) strides[place] = x.strides()[axis];
        fits = own[axis] == shape[place] || own[axis] == 1;
    }
    require(fits, op, "shape {} does not broadcast to {}: counted from the last axis, lengths must be equal or 1",
            own, shape);
    return strided_view(x, shape, strides);
}

bool is_dense(const Tensor& x) {
    const TensorBody& body = x.body();
    if (body.row_major) return true;
    const Ints dense = dense_strides(body.shape, memory_order(body.shape, body.strides));
    for (std::size_t axis = 0; axis < dense.size(); ++axis) {
        if (body.shape[axis] != 1 && body.strides[axis] != dense[axis]) return false;
    }
    return true;
}

bool repeats_elements(const Tensor& x) {
    const TensorBody& body = x.body();
    if (body.row_major) return false;
    for (std::size_t axis = 0; axis < body.shape.size(); ++axis) {
        if (body.shape[axis] > 1 && body.strides[axis] == 0) return true;
    }
    return false;
}

void note_write(std::string_view op, const Tensor& x) {
    require(
        !repeats_elements(x), op,
        "cannot write to a broadcast view (shape {}, strides {}), whose elements share memory; clone() it first",
        x.shape(), x.strides());
    ++x.body().storage->version;
}

DType result_dtype(const Tensor& a, const Tensor& b) {
    if ((a.rank() == 0) != (b.rank() == 0) && kind_of(a.dtype()) == kind_of(b.dtype())) {
        return (a.rank() == 0 ? b : a).dtype();
    }
    return promote(a.dtype(), b.dtype());
}

void require_floating(std::string_view op, std::string_view role, const Tensor& x) {
    require(is_floating(x.dtype()), op, "the {} is {}; expected a floating dtype, as from .to(DType::Float32){}",
            role, x.dtype(), x.dtype() == DType::UInt8 ? " / 255 for pixels" : "");
}

}  // namespace tilegrad::detail
