#include "tilegrad/ops/common/common.hpp"

#include <algorithm>
#include <numeric>

#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/primitives/call.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/record/trace.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/common/composed.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"

namespace tilegrad::detail {

DType dtype_with(const Tensor& x, Number number) {
    if (!number.is_integer()) return floating_dtype(x.dtype());
    return x.dtype() == DType::Bool ? DType::Int64 : x.dtype();
}

Tensor operand_for(const Tensor& x, Number number) {
    return full({}, number, compute_dtype(dtype_with(x, number)));
}

Tensor widened(const Tensor& x) { return x.to(compute_dtype(floating_dtype(x.dtype()))); }

bool is_tracked_half(const Tensor& x) {
    return x.defined() && (x.dtype() == DType::Float16 || x.dtype() == DType::BFloat16) && is_tracked(x);
}

Tensor dense_in(const Tensor& x, const Ints& order, DType dtype) {
    bool fits = x.dtype() == dtype;
    std::int64_t stride = 1;
    for (auto axis = order.rbegin(); fits && axis != order.rend(); ++axis) {
        fits = x.shape()[*axis] == 1 || x.strides()[*axis] == stride;
        stride *= x.shape()[*axis];
    }
    if (fits) return x;
    Tensor dense = new_tensor("copy", x.shape(), dtype, order);
    copy("copy", x, dense);
    return dense;
}

Tensor flat_view(const Tensor& dense) { return strided_view(dense, {dense.numel()}, {1}); }

Tensor with_axis(const Tensor& x, int axis) {
    Shape shape = x.shape();
    Ints strides = x.strides();
    strides.insert(strides.begin() + axis, axis < x.rank() ? shape[axis] * strides[axis] : 1);
    shape.insert(shape.begin() + axis, 1);
    return strided_view(x, shape, strides);
}

Tensor without_axis(const Tensor& x, int axis) {
    Shape shape = x.shape();
    Ints strides = x.strides();
    shape.erase(shape.begin() + axis);
    strides.erase(strides.begin() + axis);
    return strided_view(x, shape, strides);
}

Ints reduced_axes(std::string_view op, const Ints& axes, int rank) {
    Ints result = axes.empty() ? Ints(rank) : checked_axes(op, axes, rank);
    if (axes.empty()) std::iota(result.begin(), result.end(), 0);
    std::ranges::sort(result);
    return result;
}

Shape reduced_shape(const Shape& shape, const Ints& axes, bool keep_axes) {
    Shape result = shape;
    for (std::size_t i = axes.size(); i > 0; --i) {
        result[axes[i - 1]] = 1;
        if (!keep_axes) result.erase(result.begin() + axes[i - 1]);
    }
    return result;
}

void require_everywhere(const Tensor& condition, std::string_view op, std::string_view message) {
    const Tensor flags =
        flat_view(dense_in(condition, memory_order(condition.shape(), condition.strides()), DType::Bool));
    submit(op, primitive::Check{message}, {flags}, {});
}

void require_readable(std::string_view op, const Tensor& x, std::string_view cure) {
    require(active_trace == nullptr || active_trace->is_hosts(x, false), op,
            "the shape of its result depends on values, but a Program has the same shapes in every run. {}, or do "
            "this outside the Program",
            cure);
    if (!needs_composed_ops()) return;
    exported_as(shape_from_values, {{"op", std::string(op)}, {"cure", std::string(cure)}}, {x},
                [](const Tensors&) { return Tensors{new_tensor(shape_from_values, {0}, DType::Bool)}; });
}

void require_candidates(std::string_view op, const Tensor& x, const Ints& axes) {
    for (const std::int64_t axis : axes) {
        require(x.size(axis) > 0, op, "axis {} of shape {} is empty, so there is nothing to pick", axis, x.shape());
    }
}

void require_integers(std::string_view op, std::string_view role, const Tensor& x) {
    require(!is_floating(x.dtype()) && x.dtype() != DType::Bool, op,
            "the {} is {}, but must hold integers; convert it with .to(DType::Int64)", role, x.dtype());
}

Tensor sample_values(const Shape& shape) { return randn(shape, DType::Float64); }

Tensor sample_between(double low, double high, const Shape& shape) {
    return low + (high - low) * rand(shape, DType::Float64);
}

}  // namespace tilegrad::detail
