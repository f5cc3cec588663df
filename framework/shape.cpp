#include "tilegrad/framework/shape.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ostream>

#include "tilegrad/framework/fail.hpp"

namespace tilegrad {

std::string to_string(const Ints& values) { return fmt::format("({})", fmt::join(values, ", ")); }
std::string to_string(const Reals& values) { return fmt::format("({})", fmt::join(values, ", ")); }

std::string_view to_string(Layout layout) {
    return layout == Layout::ChannelsFirst ? "channels-first" : "channels-last";
}

std::ostream& operator<<(std::ostream& out, const Ints& values) { return out << to_string(values); }

namespace detail {

std::int64_t element_count(std::string_view op, const Shape& shape) {
    // Zeros count as ones here: the strides of an empty tensor must not overflow either.
    std::int64_t span = 1;
    bool is_empty = false;
    for (const std::int64_t length : shape) {
        require(length >= 0, op, "shape {} has a negative length", shape);
        is_empty |= length == 0;
        require(!__builtin_mul_overflow(span, std::max<std::int64_t>(length, 1), &span) && span <= max_elements, op,
                "shape {} is too large: its size overflows the limit of 2^48 elements", shape);
    }
    return is_empty ? 0 : span;
}

Ints dense_strides(const Shape& shape, Layout layout) {
    Ints strides = shape;
    std::int64_t stride = 1;
    const auto place = [&](std::size_t axis) {
        strides[axis] = stride;
        stride *= std::max<std::int64_t>(shape[axis], 1);
    };
    const bool channels_last = layout == Layout::ChannelsLast && shape.size() > 2;
    if (channels_last) place(1);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        if (axis != 1 || !channels_last) place(axis);
    }
    return strides;
}

Ints dense_strides(const Shape& shape, const Ints& order) {
    Ints strides = shape;
    std::int64_t stride = 1;
    for (std::size_t i = order.size(); i-- > 0;) {
        strides[order[i]] = stride;
        stride *= std::max<std::int64_t>(shape[order[i]], 1);
    }
    return strides;
}

Ints memory_order(const Shape& shape, const Ints& strides) {
    Ints order(shape.size());
    Ints places;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        order[axis] = static_cast<std::int64_t>(axis);
        if (shape[axis] != 1 && strides[axis] != 0) places.push_back(order[axis]);
    }
    for (std::size_t i = 1; i < places.size(); ++i) {
        for (std::size_t j = i; j > 0 && strides[order[places[j - 1]]] < strides[order[places[j]]]; --j) {
            std::swap(order[places[j - 1]], order[places[j]]);
        }
    }
    return order;
}

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b) {
    const Shape& shorter = a.size() < b.size() ? a : b;
    Shape result = a.size() < b.size() ? b : a;
    for (std::size_t i = 0; i < shorter.size(); ++i) {
        std::int64_t& length = result[result.size() - shorter.size() + i];
        require(length == shorter[i] || length == 1 || shorter[i] == 1, op,
                "shapes {} and {} do not broadcast: counted from the last axis, lengths must be equal or 1", a, b);
        if (length == 1) length = shorter[i];
    }
    return result;
}

int checked_axis(std::string_view op, std::int64_t axis, int rank) {
    require(rank > 0, op, "got axis {}, but a tensor of rank 0 has no axes", axis);
    require(axis >= -rank && axis < rank, op, "axis {} is out of range for rank {}: expected {} to {}", axis, rank,
            -rank, rank - 1);
    return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Ints checked_axes(std::string_view op, const Ints& axes, int rank) {
    Ints result;
    for (const std::int64_t given : axes) {
        const int axis = checked_axis(op, given, rank);
        require(std::find(result.begin(), result.end(), axis) == result.end(), op,
                "axes {} name axis {} twice; expected each at most once", axes, axis);
        result.push_back(axis);
    }
    return result;
}

Ints per_axis(std::string_view op, std::string_view option, const Ints& values, int count, std::int64_t fallback) {
    if (values.size() <= 1) return Ints(count, values.empty() ? fallback : values[0]);
    require(std::ssize(values) == count, op, "{} {} has {} values; expected one for all axes, or {}", option,
            values, values.size(), count);
    return values;
}

}  // namespace detail
}  // namespace tilegrad
