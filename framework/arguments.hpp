// Parameter types that control which arguments a call accepts.
#pragma once

#include <concepts>

#include "tilegrad/framework/shape.hpp"

namespace tilegrad {

class Tensor;

namespace detail {

/// A tensor parameter that `{}` cannot initialize, so that `clamp(x, {}, 1)` is not ambiguous.
struct GivenTensor {
    GivenTensor(const Tensor& given) : tensor(given) {}
    const Tensor& tensor;  // NOLINT(cppcoreguidelines-avoid-const-or-ref-data-members)
};

// Tensor's base class is in this namespace, so that argument-dependent lookup does not search all of `detail`.
namespace methods {

template <class T>
concept Integer = std::integral<T> && !std::same_as<T, bool>;

/// A list of axes, or a single axis.
struct Axes : Ints {
    Axes() = default;
    Axes(Integer auto axis) : Ints{static_cast<std::int64_t>(axis)} {}
    Axes(std::initializer_list<std::int64_t> axes) : Ints(axes) {}
    Axes(const Ints& axes) : Ints(axes) {}
    Axes(const std::vector<std::int64_t>& axes) : Ints(axes) {}
};

}  // namespace methods
}  // namespace detail
}  // namespace tilegrad
