#pragma once

#include "tilegrad/framework/primitives/strong_zeros.hpp"
#include "tilegrad/framework/primitives/window.hpp"

namespace tilegrad::detail {

/// The window and groups of a convolution. The padding may be negative.
struct ConvGeometry {
    Window window;
    std::int64_t groups = 1;
    bool exact = false;  ///< Winograd's method is not allowed.

    friend bool operator==(const ConvGeometry&, const ConvGeometry&) = default;
};

namespace primitive {

/// The forward pass of a convolution, or one of its two gradients. The weight is (out, in / groups, ...), and the
/// bias is optional.
///
/// The three passes are the derivatives of one scalar, the sum of x * weight * y over all windows, with respect to
/// y, x and the weight. So the gradients of each pass are computed by the other two.
struct Conv {
    /// Each enumerator lists its inputs, then a semicolon, then its output. An output y or x is channels-last, and
    /// float32 or float64.
    enum class Pass {
        Forward,         ///< x, weight, bias; y.
        InputGradient,   ///< y, weight, bias; x. It is the transposed convolution too.
        WeightGradient,  ///< x, y; weight.
    };

    Pass pass;
    ConvGeometry geometry;
    StrongZeros zeros{};  ///< For the weight gradient.

    friend bool operator==(const Conv&, const Conv&) = default;
};

}  // namespace primitive
}  // namespace tilegrad::detail
