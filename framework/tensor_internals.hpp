// What ops need of tensors beyond the public members. No tape sees any of it.
#pragma once

#include <string_view>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

/// An op's output, not yet written. A shape that is too large fails in the name of `op`.
Tensor new_tensor(std::string_view op, const Shape& shape, DType dtype, Layout layout = Layout::ChannelsFirst);
/// The same, with the axes lying in `order`, outermost first.
Tensor new_tensor(std::string_view op, const Shape& shape, DType dtype, const Ints& order);
/// A new tensor without gaps, with the shape and the order in memory of `model`.
Tensor new_tensor_like(const Tensor& model, DType dtype);

using StorageHook = void (*)(Storage& storage);
/// If set, it is called on the memory of each tensor that this thread makes, so that a check can mark it.
inline constinit thread_local StorageHook on_new_storage = nullptr;

/// A tensor that takes over one reference to `storage`, and starts at `data`.
Tensor adopt_storage(Storage* storage, std::byte* data, DType dtype, const Shape& shape, const Ints& strides);
/// A handle of its own to the elements of `x`, which no tape knows. Unlike `detach`, it stays in the family of `x`.
Tensor alias(const Tensor& x);
/// Other axes over the data of `base`, starting `offset` elements after its first.
Tensor strided_view(const Tensor& base, const Shape& shape, const Ints& strides, std::int64_t offset = 0);
/// `x` with its axes in `order`.
Tensor permuted_view(const Tensor& x, const Ints& order);
/// `length` positions of one axis, from `begin`.
Tensor narrowed_view(const Tensor& x, int axis, std::int64_t begin, std::int64_t length);
/// `x` repeated to `shape` by strides of zero.
Tensor broadcast_view(std::string_view op, const Tensor& x, const Shape& shape);

/// The first element of `x` in the host's memory, which gets the present values if a GPU has them.
inline std::byte* host_data(const Tensor& x, bool writes) {
    x.body().storage->use_on_host(writes);
    return x.body().data;
}

/// Whether the elements fill one run of memory, in any order of the axes.
bool is_dense(const Tensor& x);

/// Whether two elements lie at one address, as in a broadcast view.
bool repeats_elements(const Tensor& x);
/// Counts a write to `x`. Fails in the name of `op` if it repeats elements.
void note_write(std::string_view op, const Tensor& x);

/// Whether no other handle, view or caller can reach the data, so that it may be overwritten.
inline bool is_sole_owner(const Tensor& x) {
    const TensorBody& body = x.body();
    return body.references.is_sole() && body.storage->references.is_sole() && !body.storage->borrowed;
}

/// Whether nothing could see a write to the temporary `x`.
inline bool is_unreachable(const Tensor& x) {
    return is_sole_owner(x) || (x.body().is_of_temporary && x.body().references.is_sole());
}

/// The dtype of an op on both: `promote`, except that a 0-D tensor does not widen one of its own kind.
DType result_dtype(const Tensor& a, const Tensor& b);

/// Fails in the name of `op` unless `x` is floating. `role` is "input", "weight" and so on.
void require_floating(std::string_view op, std::string_view role, const Tensor& x);

}  // namespace tilegrad::detail
