// Ops that move data between the channel axis and the 1 to 3 spatial axes of an (N, C, ...) tensor of any dtype.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// The order in which `depth_to_space` reads its input channels. With C output channels and P positions in a block,
/// it says which input channel supplies position p of output channel c.
enum class BlockOrder {
    DCR,  ///< Channel p * C + c: ONNX's default, and TensorFlow's.
    CRD,  ///< Channel c * P + p: PyTorch's and Paddle's.
};

/// Rearranges channels into spatial blocks with sides of length `block`. With b for `block`, (N, C * b * b, H, W)
/// becomes (N, C, H * b, W * b).
Tensor depth_to_space(const Tensor& x, std::int64_t block, BlockOrder order = BlockOrder::DCR);
/// The inverse of `depth_to_space`.
Tensor space_to_depth(const Tensor& x, std::int64_t block, BlockOrder order = BlockOrder::DCR);

/// PyTorch's `pixel_shuffle`, which is `depth_to_space` in CRD order.
Tensor pixel_shuffle(const Tensor& x, std::int64_t factor);
/// PyTorch's `pixel_unshuffle`, which is `space_to_depth` in CRD order.
Tensor pixel_unshuffle(const Tensor& x, std::int64_t factor);

}  // namespace tilegrad
