#pragma once

#include "tilegrad/framework/tensor.hpp"
#include "tilegrad/ops/common/window.hpp"

namespace tilegrad {

/// Options for `conv`. Each list has one value per spatial axis, or a single value for all.
struct ConvOptions {
    Ints stride;  ///< Defaults to 1.
    /// The padding for both sides, or the start padding of every axis followed by the end padding of every axis.
    Ints padding;
    Ints dilation;                       ///< Defaults to 1.
    std::int64_t groups = 1;             ///< The number of channel groups that are convolved separately.
    AutoPad auto_pad = AutoPad::NotSet;  ///< Chooses the padding automatically, instead of `padding`.
};

/// Convolution over 1 to 3 spatial axes: PyTorch's `conv1d` to `conv3d`. `x` is (N, C, ...), `weight` is (out, C /
/// groups, kernel...), and the optional `bias` is (out). The result has shape (N, out, ...), and is channels-last
/// in memory.
Tensor conv(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const ConvOptions& options = {});

/// Turns off Winograd's algorithm for this thread's convolutions, and their backward passes, until the end of the
/// scope.
///
/// By default, float32 3x3 convolutions may use that algorithm. It is faster, but an output's rounding error then
/// depends on the largest values near its window, and not only on those inside it.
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

/// Options for `conv_transpose`. Each list has one value per spatial axis, or a single value for all.
struct ConvTransposeOptions {
    Ints stride;          ///< Defaults to 1.
    Ints padding;         ///< How much is cropped from the output. It has the same form as `ConvOptions::padding`.
    Ints output_padding;  ///< Extra length added at the end of each spatial axis of the output.
    Ints dilation;        ///< Defaults to 1.
    std::int64_t groups = 1;  ///< The number of channel groups that are convolved separately.
    /// With SameUpper or SameLower, the output length is the input length times the stride.
    AutoPad auto_pad = AutoPad::NotSet;
};

/// Transposed convolution: PyTorch's `conv_transpose1d` to `conv_transpose3d`. `x` is (N, C, ...), and `weight` is
/// (C, out / groups, kernel...). The result is channels-last in memory.
Tensor conv_transpose(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                      const ConvTransposeOptions& options = {});

}  // namespace tilegrad
