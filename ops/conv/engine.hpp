// The three faces of a convolution. They are the derivatives of one sum, of x * weight * y over all windows, so
// the rule of each is made of the other two. No tape sees them.
#pragma once

#include <string_view>

#include "tilegrad/framework/tensor.hpp"
#include "tilegrad/ops/common/window.hpp"
#include "tilegrad/ops/elementwise/strong_zeros.hpp"

namespace tilegrad::detail {

/// How the inputs and outputs of a convolution meet. The padding may be negative.
struct ConvGeometry {
    Window window;
    std::int64_t groups = 1;
    bool exact = false;  ///< Winograd's method is not allowed.
};

/// The outputs, channels-last, for `weight` (out, in / groups, ...) and an optional `bias`.
Tensor convolve(std::string_view op, const Tensor& x, const Tensor& weight, const Tensor& bias,
                const ConvGeometry& geometry);

/// What `y`, shaped like the outputs, sends back to the inputs, plus an optional `bias`. Channels-last.
Tensor convolve_back(std::string_view op, const Tensor& y, const Tensor& weight, const Tensor& bias,
                     const ConvGeometry& geometry);

/// The sum of `x` times `y` for each tap, shaped like the weight.
Tensor correlate_taps(std::string_view op, const Tensor& x, const Tensor& y, const ConvGeometry& geometry,
                      StrongZeros zeros);

}  // namespace tilegrad::detail
