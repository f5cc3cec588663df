// The geometry of a sliding window, which pooling and convolution share.
#pragma once

#include <string_view>

#include "tilegrad/framework/shape.hpp"

namespace tilegrad {

/// ONNX's automatic padding. The Same modes give ceil(in / stride) outputs, and put an odd cell of padding at
/// the end (Upper) or at the start (Lower).
enum class AutoPad { NotSet, Valid, SameUpper, SameLower };

/// ONNX's spelling, as in "SAME_UPPER".
std::string_view to_string(AutoPad mode);

namespace detail {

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
};
using Window = SmallVector<WindowAxis, 3>;

/// A window as users state it. Lists have one value per axis or one for all.
struct WindowRequest {
    Ints kernel;
    Ints stride;    ///< Empty: 1.
    Ints padding;   ///< The same on both sides, or all begins then all ends. Empty: 0.
    Ints dilation;  ///< Empty: 1.
    AutoPad auto_pad = AutoPad::NotSet;
    bool ceil_mode = false;
};

/// Checks `request` against an input of shape (N, C, ...) with 1 to 3 spatial axes, and works out the rest.
Window resolve_window(std::string_view op, const Shape& input, const WindowRequest& request);

}  // namespace detail
}  // namespace tilegrad
