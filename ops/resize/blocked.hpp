// The form in which Ascend NPUs keep volumes: channels in blocks, and each block innermost.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// (N, C, D, H, W) as NDC1HWC0: (N, D, ceil(C / block), H, W, block), with zeros in the spare channels.
/// Its spatial axes are 1, 3 and 4.
Tensor to_blocked(const Tensor& x, std::int64_t block = 16);

/// The (N, C, D, H, W) tensor with `channels` channels that `to_blocked` turns into `x`.
Tensor from_blocked(const Tensor& x, std::int64_t channels);

}  // namespace tilegrad
