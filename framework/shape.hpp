#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

#include "tilegrad/framework/small_vector.hpp"

namespace tilegrad {

using Shape = SmallVector<std::int64_t>;  ///< The length of each axis of a tensor.
using Ints = SmallVector<std::int64_t>;   ///< A list of integers, such as axes, strides or a kernel size.
using Reals = SmallVector<double>;        ///< A list of real numbers, such as scale factors.

/// The order of a tensor's axes in memory: PyTorch's `memory_format`. The shape is (N, C, ...) in both layouts.
enum class Layout { ChannelsFirst, ChannelsLast };

/// Formats the values in parentheses, as in "(2, 3)".
std::string to_string(const Ints& values);
std::string to_string(const Reals& values);
/// "channels-first" or "channels-last".
std::string_view to_string(Layout layout);
/// Writes `to_string(values)`.
std::ostream& operator<<(std::ostream& out, const Ints& values);

namespace detail {

/// No tensor has more elements than this, so that byte counts and offsets cannot overflow.
inline constexpr std::int64_t max_elements = std::int64_t{1} << 48;

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t positive) {
    return a / positive + (a % positive > 0 ? 1 : 0);
}
constexpr std::int64_t floor_div(std::int64_t a, std::int64_t positive) {
    return a / positive - (a % positive < 0 ? 1 : 0);
}
constexpr std::int64_t round_up(std::int64_t a, std::int64_t multiple) { return ceil_div(a, multiple) * multiple; }

/// The product of the lengths. Fails in the name of `op` if one is negative or the product too large.
std::int64_t element_count(std::string_view op, const Shape& shape);

/// The strides of a tensor without gaps.
Ints dense_strides(const Shape& shape, Layout layout = Layout::ChannelsFirst);
/// The same, with the axes lying in `order`, outermost first.
Ints dense_strides(const Shape& shape, const Ints& order);

/// The axes from outermost to innermost. Axes of length 1 and broadcast ones keep their place.
Ints memory_order(const Shape& shape, const Ints& strides);

/// NumPy's broadcast of two shapes.
Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b);

/// `axis` in [0, rank); a negative one counts from the end.
int checked_axis(std::string_view op, std::int64_t axis, int rank);
/// Each of `axes` in [0, rank), in the order given. None may come twice.
Ints checked_axes(std::string_view op, const Ints& axes, int rank);

/// An option's value for each of `count` axes: from one per axis, one for all, or `fallback` if empty.
Ints per_axis(std::string_view op, std::string_view option, const Ints& values, int count, std::int64_t fallback);

}  // namespace detail
}  // namespace tilegrad
