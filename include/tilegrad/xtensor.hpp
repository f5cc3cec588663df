// Viewing tensors as xtensor expressions and back, without copying. This header needs xtensor, and is slow to
// compile.
//
// xtensor code on a tensor runs on the calling thread, and tapes do not record it. Wrap it in `custom_op` to give
// it a gradient. Inside a kernel, xtensor code on a `View` runs on the tiles like the rest of the kernel.
#pragma once

#if __has_include(<xtensor/containers/xarray.hpp>)
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/containers/xarray.hpp>
#include <xtensor/core/xnoalias.hpp>
#include <xtensor/views/xstrided_view.hpp>
#include <xtensor/views/xview.hpp>
#else
#include <xtensor/xadapt.hpp>
#include <xtensor/xarray.hpp>
#include <xtensor/xnoalias.hpp>
#include <xtensor/xstrided_view.hpp>
#include <xtensor/xview.hpp>
#endif

#include <memory>
#include <vector>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/device/block.hpp"
#include "tilegrad/framework/view_hold.hpp"

namespace tilegrad {
namespace detail {

/// `hold` lives as long as the view.
template <class T, class Hold>
auto xtensor_view(T* first, const Shape& lengths, const Ints& steps, Hold hold) {
    std::vector<std::size_t> shape(lengths.begin(), lengths.end());
    std::vector<std::ptrdiff_t> strides(steps.begin(), steps.end());
    std::size_t span = 1;
    for (std::size_t axis = 0; axis < shape.size() && span > 0; ++axis) {
        if (shape[axis] == 1) strides[axis] = 0;  // That is how xtensor knows an axis that broadcasts.
        span = shape[axis] == 0 ? 0 : span + (shape[axis] - 1) * static_cast<std::size_t>(strides[axis]);
    }
    const std::size_t flat_shape[] = {span};
    // Assigning to a view writes through it; assigning to a container would replace its strides.
    auto flat = xt::adapt_smart_ptr(std::move(first), flat_shape, std::move(hold));
    return xt::strided_view(std::move(flat), std::move(shape), std::move(strides), 0, xt::layout_type::dynamic);
}

template <class T>
auto xtensor_view(const Tensor& x, T* first) {
    return xtensor_view(first, x.shape(), x.strides(), std::make_shared<ViewHold>(x, !std::is_const_v<T>));
}

template <class T>
auto xtensor_view(const View& box) {
    constexpr DType dtype = dtype_of<std::remove_const_t<T>>;
    if (box.dtype != dtype) {
        throw Error("as_xtensor: the view holds " + std::string(to_string(box.dtype)) + "; expected " +
                    std::string(to_string(dtype)));
    }
    return xtensor_view(box.data<T>(), Shape(box.shape, box.shape + box.rank),
                        Ints(box.strides, box.strides + box.rank), std::shared_ptr<ViewHold>());
}

template <class Container>
Tensor tensor_over(Container& container, std::function<void()> on_release) {
    const Shape shape(container.shape().begin(), container.shape().end());
    return from_buffer(container.data() + container.data_offset(), shape,
                       {Ints(container.strides().begin(), container.strides().end()), std::move(on_release)});
}

}  // namespace detail

/// A read-only xtensor view of `x`, which keeps the data alive. `T` must match the dtype.
template <class T>
auto as_xtensor(const Tensor& x) {
    return detail::xtensor_view(x, x.data<T>());
}

/// A writable xtensor view of `x`. A tape that has saved `x` for its backward pass detects a write through the
/// view.
template <class T>
auto as_mutable_xtensor(const Tensor& x) {
    return detail::xtensor_view(x, x.mutable_data<T>());
}

/// A read-only xtensor view of an operand's box, for use in a kernel. Indices count from the start of the box. `T`
/// must match the dtype.
template <class T>
auto as_xtensor(const View& box) {
    return detail::xtensor_view<const T>(box);
}

/// A writable xtensor view of an output's box, for use in a kernel.
template <class T>
auto as_mutable_xtensor(const View& box) {
    return detail::xtensor_view<T>(box);
}

/// Wraps an xtensor container in a tensor without copying. An lvalue container must outlive the tensor; an rvalue
/// is moved into it.
template <class Container>
    requires requires(Container container) { container.data_offset(); }
Tensor as_tensor(Container&& container) {
    if constexpr (std::is_lvalue_reference_v<Container>) {
        return detail::tensor_over(container, {});
    } else {
        auto owned = std::make_shared<Container>(std::forward<Container>(container));
        return detail::tensor_over(*owned, [owned] {});
    }
}

/// Evaluates an xtensor expression directly into a new tensor.
template <class Expression>
Tensor to_tensor(const xt::xexpression<Expression>& expression) {
    using T = std::remove_cv_t<typename Expression::value_type>;
    const auto& shape = expression.derived_cast().shape();
    Tensor result = empty(Shape(shape.begin(), shape.end()), dtype_of<T>);
    auto view = as_mutable_xtensor<T>(result);
    xt::noalias(view) = expression.derived_cast();
    return result;
}

}  // namespace tilegrad
