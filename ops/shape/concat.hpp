#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {
namespace detail {

/// Tensors that were given one by one, and perhaps an axis after them.
struct Parts {
    template <class... Arguments>
    explicit Parts(const Arguments&... arguments) {
        take(arguments...);
    }

    Tensors tensors;
    std::int64_t axis = 0;

private:
    void take() {}
    void take(methods::Integer auto last) { axis = static_cast<std::int64_t>(last); }
    void take(const Tensor& next, const auto&... rest) {
        tensors.push_back(next);
        take(rest...);
    }
};

}  // namespace detail

/// Joins tensors along `axis`, in their promoted dtype. All other lengths must agree.
Tensor concat(const Tensors& parts, std::int64_t axis = 0);
/// `concat(a, b, c)` or `concat(a, b, c, axis)`. Unlike the form with braces, C++ finds it without a namespace.
template <class... Rest>
Tensor concat(const Tensor& first, const Tensor& second, const Rest&... rest) {
    const detail::Parts parts(first, second, rest...);
    return concat(parts.tensors, parts.axis);
}

}  // namespace tilegrad
