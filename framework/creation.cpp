#include "tilegrad/framework/creation.hpp"

#include <cstring>

#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/primitives/call.hpp"
#include "tilegrad/framework/record/trace.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad {

using detail::require;
using detail::primitive::Fill;

namespace {

Tensor filled(std::string_view op, Tensor tensor, Number value) {
    detail::fill(op, value, tensor);
    return tensor;
}

Tensor tabulate(std::string_view op, std::int64_t count, DType dtype, const Fill& values) {
    Tensor result = detail::new_tensor(op, {count}, dtype);
    detail::submit(op, values, {}, {result});
    return result;
}

}  // namespace

Tensor empty(const Shape& shape, DType dtype, Layout layout) {
    return detail::new_tensor("empty", shape, dtype, layout);
}

Tensor full(const Shape& shape, Number value, DType dtype) {
    return filled("full", detail::new_tensor("full", shape, dtype), value);
}

Tensor zeros(const Shape& shape, DType dtype) {
    return filled("zeros", detail::new_tensor("zeros", shape, dtype), 0);
}
Tensor ones(const Shape& shape, DType dtype) { return filled("ones", detail::new_tensor("ones", shape, dtype), 1); }

Tensor empty_like(const Tensor& model) { return detail::new_tensor_like(model, model.dtype()); }
Tensor full_like(const Tensor& model, Number value) { return filled("full", empty_like(model), value); }
Tensor zeros_like(const Tensor& model) { return filled("zeros", empty_like(model), 0); }
Tensor ones_like(const Tensor& model) { return filled("ones", empty_like(model), 1); }

Tensor arange(std::int64_t count, DType dtype) { return tabulate("arange", count, dtype, {Fill::Positions{}}); }

Tensor linspace(double first, double last, std::int64_t count, DType dtype) {
    return tabulate("linspace", count, dtype, {Fill::Linspace{first, last}});
}

Tensor from_buffer(void* data, const Shape& shape, DType dtype, BufferOptions options) {
    constexpr std::string_view op = "from_buffer";
    const std::int64_t count = detail::element_count(op, shape);
    require(data != nullptr || count == 0, op, "the pointer is null; expected {} elements for shape {}", count,
            shape);
    require(reinterpret_cast<std::uintptr_t>(data) % size_of(dtype) == 0, op,
            "the pointer is not aligned for {}; expected a multiple of {} bytes", dtype, size_of(dtype));
    const Ints strides = options.strides.empty() ? detail::dense_strides(shape) : options.strides;
    require(strides.size() == shape.size(), op, "strides {} do not match shape {}; expected one per axis", strides,
            shape);
    std::int64_t span = count == 0 ? 0 : 1;
    for (std::size_t axis = 0; axis < shape.size() && count > 0; ++axis) {
        require(strides[axis] >= 0 && strides[axis] <= detail::max_elements / shape[axis], op,
                "strides {} for shape {} are negative or too large", strides, shape);
        span += (shape[axis] - 1) * strides[axis];
    }
    // The storage comes last, so that no failure calls `on_release`.
    Tensor result = detail::adopt_storage(nullptr, static_cast<std::byte*>(data), dtype, shape, strides);
    result.body().storage = detail::Storage::borrow(data, span * size_of(dtype), std::move(options.on_release));
    return result;
}

Tensor detail::from_values(const void* values, std::size_t count, DType dtype, const Shape& shape) {
    const std::int64_t expected = element_count("from_vector", shape);
    require(static_cast<std::int64_t>(count) == expected, "from_vector", "got {} values; shape {} needs {}", count,
            shape, expected);
    Tensor result = new_tensor("from_vector", shape, dtype);
    if (active_trace != nullptr) active_trace->note_host_access(result, true);
    if (count > 0) std::memcpy(host_data(result, true), values, count * size_of(dtype));
    return result;
}

}  // namespace tilegrad
