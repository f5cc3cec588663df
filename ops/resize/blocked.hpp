// Conversion to and from NDC1HWC0, the blocked format of Ascend NPUs. It splits the channels into blocks, and makes
// the channel within a block the last axis.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// Converts (N, C, D, H, W) to NDC1HWC0, which has shape (N, D, ceil(C / block), H, W, block). The last block is
/// padded with zeros. The result's spatial axes are 1, 3 and 4.
Tensor to_blocked(const Tensor& x, std::int64_t block = 16);

/// The inverse of `to_blocked`: converts `x` back to (N, channels, D, H, W).
Tensor from_blocked(const Tensor& x, std::int64_t channels);

}  // namespace tilegrad
