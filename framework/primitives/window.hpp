#pragma once

#include "tilegrad/framework/shape.hpp"

namespace tilegrad::detail {

/// A window along one axis. Tap k of output i is at input `i * stride - pad_begin + k * dilation`.
struct WindowAxis {
    std::int64_t input = 1;
    std::int64_t output = 1;
    std::int64_t kernel = 1;
    std::int64_t stride = 1;
    std::int64_t dilation = 1;
    std::int64_t pad_begin = 0;
    std::int64_t pad_end = 0;  ///< Without the overhang of ceil mode.

    /// The positions from the first tap to the last.
    constexpr std::int64_t extent() const { return (kernel - 1) * dilation + 1; }

    friend bool operator==(const WindowAxis&, const WindowAxis&) = default;
};
using Window = SmallVector<WindowAxis, 3>;

}  // namespace tilegrad::detail
