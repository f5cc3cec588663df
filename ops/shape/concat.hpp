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

/// Concatenates tensors along `axis`: PyTorch's `cat`. All other axes must have equal lengths. The result has the
/// promoted dtype.
Tensor concat(const Tensors& parts, std::int64_t axis = 0);
/// Concatenates separate arguments, as in `concat(a, b, c)` or `concat(a, b, c, axis)`. Unlike the form with
/// braces, argument-dependent lookup finds it, so it needs no namespace prefix.
template <class... Rest>
Tensor concat(const Tensor& first, const Tensor& second, const Rest&... rest) {
    const detail::Parts parts(first, second, rest...);
    return concat(parts.tensors, parts.axis);
}

}  // namespace tilegrad
