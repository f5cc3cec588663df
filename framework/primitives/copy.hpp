#pragma once

#include "tilegrad/framework/shape.hpp"

namespace tilegrad::detail::primitive {

/// Writes the input to an output of the same shape, in any dtype. The two do not overlap.
struct Copy {
    Ints reversed_axes;
    /// If not 0, the dtypes are equal, and the layouts differ mainly in this many last axes, which are short.
    int interleaved_axes = 0;

    friend bool operator==(const Copy&, const Copy&) = default;
};

}  // namespace tilegrad::detail::primitive
