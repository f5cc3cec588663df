// Extracting sliding windows from a tensor, and adding them back.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// Options for `unfold` and `fold`. Each list has one value per spatial axis, or a single value for all.
struct UnfoldOptions {
    Ints kernel;    ///< The size of the window.
    Ints dilation;  ///< Defaults to 1.
    Ints padding;   ///< Zero padding, in the same form as `ConvOptions::padding`.
    Ints stride;    ///< Defaults to 1.
};

/// Copies each sliding window of `x` (N, C, ...) into a column (im2col), for 1 to 3 spatial axes. The result has
/// shape (N, C * K, windows), where K is the number of elements in the kernel.
Tensor unfold(const Tensor& x, const UnfoldOptions& options);
/// Extracts windows of length `size` every `step` positions along `axis`, like PyTorch's `Tensor.unfold`, but as a
/// copy. In the result, `axis` indexes the windows, and a new last axis indexes the elements of each.
Tensor unfold(const Tensor& x, std::int64_t axis, std::int64_t size, std::int64_t step);

/// Sums columns, as `unfold` returns them, back into a tensor of shape (N, C, size...) (col2im).
Tensor fold(const Tensor& columns, const Ints& size, const UnfoldOptions& options);

}  // namespace tilegrad
