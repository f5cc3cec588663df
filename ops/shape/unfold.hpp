// Sliding windows, copied out side by side.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// The windows of `unfold` and `fold`. Lists have one value per spatial axis, or one for all.
struct UnfoldOptions {
    Ints kernel;    ///< The taps of a window.
    Ints dilation;  ///< Empty: 1.
    Ints padding;   ///< Of zeros: the same on both sides, or all begins then all ends.
    Ints stride;    ///< Empty: 1.
};

/// Each window over the 1 to 3 spatial axes of `x` (N, C, ...) as a column of (N, C * taps, windows): im2col.
Tensor unfold(const Tensor& x, const UnfoldOptions& options);
/// A copy of the windows of `size` that start every `step` positions of `axis`. That axis then counts the windows,
/// and a new last one runs through each: PyTorch's `Tensor.unfold`.
Tensor unfold(const Tensor& x, std::int64_t axis, std::int64_t size, std::int64_t step);

/// Adds the `columns` of `unfold` back into (N, C, size...).
Tensor fold(const Tensor& columns, const Ints& size, const UnfoldOptions& options);

}  // namespace tilegrad
