#pragma once

#include "tilegrad/framework/primitives/strong_zeros.hpp"
#include "tilegrad/framework/primitives/window.hpp"

namespace tilegrad::detail {

/// How the inputs and outputs of a convolution meet. The padding may be negative.
struct ConvGeometry {
    Window window;
    std::int64_t groups = 1;
    bool exact = false;  ///< Winograd's method is not allowed.

    friend bool operator==(const ConvGeometry&, const ConvGeometry&) = default;
};

namespace primitive {

/// One pass of a convolution, with a weight (out, in / groups, ...). The bias may be an empty handle.
///
/// The passes are the derivatives of one sum, of x * weight * y over all windows, so the gradients of each are the
/// other two.
struct Conv {
    /// Inputs; output. An output y or x is channels-last, and float32 or float64.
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
