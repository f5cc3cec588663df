// Tensors as xtensor expressions and back, without copying. Opt in: it needs xtensor, and is slow to compile.
//
// xtensor works on the calling thread, outside the tiles, and no tape sees it. Wrap such code in `custom_op`.
#pragma once

#if __has_include(<xtensor/containers/xarray.hpp>)
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/containers/xarray.hpp>
#include <xtensor/core/xnoalias.hpp>
#include <xtensor/views/xstrided_view.hpp>
#else
#include <xtensor/xadapt.hpp>
#include <xtensor/xarray.hpp>
#include <xtensor/xnoalias.hpp>
#include <xtensor/xstrided_view.hpp>
#endif

#include <memory>
#include <vector>

#include "tilegrad/framework/creation.hpp"

namespace tilegrad {
namespace detail {

/// Keeps a tensor's data alive for a view, and tells tapes that it may change while a mutable view lives.
class ViewHold {
public:
    ViewHold(const Tensor& tensor, bool writes) : tensor_(tensor.detach()), writers_(writes ? 1 : 0) {
        tensor_.body().storage->open_writers += writers_;
    }
    ViewHold(const ViewHold&) = delete;
    ViewHold& operator=(const ViewHold&) = delete;
    ~ViewHold() { tensor_.body().storage->open_writers -= writers_; }

private:
    Tensor tensor_;
    int writers_;
};

template <class T>
auto xtensor_view(const Tensor& x, T* first) {
    std::vector<std::size_t> shape(x.shape().begin(), x.shape().end());
    std::vector<std::ptrdiff_t> strides(x.strides().begin(), x.strides().end());
    std::size_t span = x.numel() == 0 ? 0 : 1;
    for (std::size_t axis = 0; axis < shape.size() && span > 0; ++axis) {
        if (shape[axis] == 1) strides[axis] = 0;  // That is how xtensor knows an axis that broadcasts.
        span += (shape[axis] - 1) * static_cast<std::size_t>(strides[axis]);
    }
    const std::size_t flat_shape[] = {span};
    // Assigning to a view writes through it; assigning to a container would replace its strides.
    auto flat =
        xt::adapt_smart_ptr(std::move(first), flat_shape, std::make_shared<ViewHold>(x, !std::is_const_v<T>));
    return xt::strided_view(std::move(flat), std::move(shape), std::move(strides), 0, xt::layout_type::dynamic);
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

/// An xtensor view that writes to `x`. A tape that saved `x` notices a write through it.
template <class T>
auto as_mutable_xtensor(const Tensor& x) {
    return detail::xtensor_view(x, x.mutable_data<T>());
}

/// A tensor over the data of an xtensor container, which must outlive it. A temporary is taken over.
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

/// Evaluates an xtensor expression straight into a new tensor.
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
