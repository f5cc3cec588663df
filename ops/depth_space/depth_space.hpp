// Moves between the channels and the 1 to 3 spatial axes of an (N, C, ...) tensor of any dtype.
#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// Which of the deep tensor's channels holds position p of the P in a block, for channel c of the C wide ones.
enum class BlockOrder {
    DCR,  ///< Channel p * C + c: ONNX's default, and TensorFlow's.
    CRD,  ///< Channel c * P + p: PyTorch's and Paddle's.
};

/// Spreads channels over blocks of `block` positions per spatial axis:
/// (N, C * b * b, H, W) becomes (N, C, H * b, W * b).
Tensor depth_to_space(const Tensor& x, std::int64_t block, BlockOrder order = BlockOrder::DCR);
/// The inverse of `depth_to_space`.
Tensor space_to_depth(const Tensor& x, std::int64_t block, BlockOrder order = BlockOrder::DCR);

/// `depth_to_space` in CRD order.
Tensor pixel_shuffle(const Tensor& x, std::int64_t factor);
/// `space_to_depth` in CRD order.
Tensor pixel_unshuffle(const Tensor& x, std::int64_t factor);

}  // namespace tilegrad
