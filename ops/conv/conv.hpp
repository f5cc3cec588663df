#pragma once

#include "tilegrad/framework/tensor.hpp"
#include "tilegrad/ops/common/window.hpp"

namespace tilegrad {

/// How `conv` slides its window. Lists have one value per spatial axis, or one for all.
struct ConvOptions {
    Ints stride;                         ///< Empty: 1.
    Ints padding;                        ///< The same on both sides, or all begins then all ends.
    Ints dilation;                       ///< Empty: 1.
    std::int64_t groups = 1;             ///< Runs of channels that are convolved apart.
    AutoPad auto_pad = AutoPad::NotSet;  ///< In place of `padding`.
};

/// Cross-correlates `x` (N, C, ...) with `weight` (out, C / groups, ...) over 1 to 3 spatial axes, and adds
/// `bias` (out) unless it is an empty handle. The result is channels-last in memory.
Tensor conv(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const ConvOptions& options = {});

/// While it lives, this thread's convolutions sum each window directly, and so do their backward passes.
///
/// Otherwise float32 3x3 convolutions may use Winograd's method. It is faster, but an output's rounding error
/// follows the largest values near its window, and not only those in it.
class ExactConvolutions {
public:
    [[nodiscard]] ExactConvolutions() noexcept;
    ExactConvolutions(const ExactConvolutions&) = delete;
    ExactConvolutions& operator=(const ExactConvolutions&) = delete;
    ~ExactConvolutions();

private:
    bool earlier_;
};

namespace detail {
inline constinit thread_local bool exact_convolutions = false;
}

/// The options of the `conv` that is transposed. Lists have one value per spatial axis, or one for all.
struct ConvTransposeOptions {
    Ints stride;              ///< Empty: 1.
    Ints padding;             ///< Cut from the output: the same on both sides, or all begins then all ends.
    Ints output_padding;      ///< Added at the end of the output.
    Ints dilation;            ///< Empty: 1.
    std::int64_t groups = 1;  ///< Runs of channels that are convolved apart.
    AutoPad auto_pad = AutoPad::NotSet;  ///< The Same modes give in * stride outputs.
};

/// The transpose of `conv`, with `weight` (C, out / groups, ...). The result is channels-last in memory.
Tensor conv_transpose(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                      const ConvTransposeOptions& options = {});

}  // namespace tilegrad
