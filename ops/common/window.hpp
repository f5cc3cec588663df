// The geometry of a sliding window, which pooling and convolution share.
#pragma once

#include <string_view>

#include "tilegrad/framework/primitives/window.hpp"
#include "tilegrad/framework/shape.hpp"

namespace tilegrad {

/// ONNX's automatic padding. `NotSet` uses the explicit padding, and `Valid` uses none. `SameUpper` and `SameLower`
/// pad so that the output length is ceil(input / stride); an odd total puts the extra element at the end or at the
/// start, respectively.
enum class AutoPad { NotSet, Valid, SameUpper, SameLower };

/// ONNX's spelling, as in "SAME_UPPER".
std::string_view to_string(AutoPad mode);

namespace detail {

/// A window as users state it. Lists have one value per axis or one for all.
struct WindowRequest {
    Ints kernel;
    Ints stride;    ///< Defaults to 1.
    Ints padding;   ///< The same on both sides, or all begins then all ends. Empty: 0.
    Ints dilation;  ///< Defaults to 1.
    AutoPad auto_pad = AutoPad::NotSet;
    bool ceil_mode = false;
};

/// Checks `request` against an input of shape (N, C, ...) with 1 to 3 spatial axes, and works out the rest.
Window resolve_window(std::string_view op, const Shape& input, const WindowRequest& request);

}  // namespace detail
}  // namespace tilegrad
