#pragma once

#include <functional>
#include <initializer_list>
#include <vector>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// An uninitialized tensor.
Tensor empty(const Shape& shape, DType dtype = DType::Float32, Layout layout = Layout::ChannelsFirst);
/// A tensor filled with `value`.
Tensor full(const Shape& shape, Number value, DType dtype = DType::Float32);
/// A tensor of zeros.
Tensor zeros(const Shape& shape, DType dtype = DType::Float32);
/// A tensor of ones.
Tensor ones(const Shape& shape, DType dtype = DType::Float32);

/// An uninitialized tensor with the shape, dtype and layout of `model`.
Tensor empty_like(const Tensor& model);
/// A tensor filled with `value`, with the shape, dtype and layout of `model`.
Tensor full_like(const Tensor& model, Number value);
/// A tensor of zeros with the shape, dtype and layout of `model`.
Tensor zeros_like(const Tensor& model);
/// A tensor of ones with the shape, dtype and layout of `model`.
Tensor ones_like(const Tensor& model);

/// The vector 0, 1, ..., count - 1.
Tensor arange(std::int64_t count, DType dtype = DType::Int64);
/// `count` evenly spaced values, from `first` to `last` inclusive.
Tensor linspace(double first, double last, std::int64_t count, DType dtype = DType::Float32);

/// Options for `from_buffer`.
struct BufferOptions {
    Ints strides;                      ///< The strides, in elements. Defaults to row-major.
    std::function<void()> on_release;  ///< Called when the last tensor that uses the buffer is destroyed.
};

/// Wraps your memory in a tensor without copying it, like libtorch's `from_blob`. The memory must outlive the
/// tensor and its views. A tape cannot detect writes that you make directly to that memory.
Tensor from_buffer(void* data, const Shape& shape, DType dtype, BufferOptions options = {});
template <class T>
Tensor from_buffer(T* data, const Shape& shape, BufferOptions options = {}) {
    return from_buffer(data, shape, dtype_of<T>, std::move(options));
}

namespace detail {
Tensor from_values(const void* values, std::size_t count, DType dtype, const Shape& shape);
}

/// Copies `values`, given in row-major order, into a new tensor of `shape`. The dtype follows from `T`.
template <class T>
Tensor from_vector(const std::vector<T>& values, const Shape& shape) {
    if constexpr (std::is_same_v<T, bool>) {
        const std::vector<std::uint8_t> bytes(values.begin(), values.end());
        return detail::from_values(bytes.data(), bytes.size(), DType::Bool, shape);
    } else {
        return detail::from_values(values.data(), values.size(), dtype_of<T>, shape);
    }
}
template <class T>
Tensor from_vector(std::initializer_list<T> values, const Shape& shape) {
    return detail::from_values(values.begin(), values.size(), dtype_of<T>, shape);
}

}  // namespace tilegrad
