// Means over whole planes, which are too short for a sweep when channels come first, and too long when images are
// large.
#pragma once

#include "tilegrad/framework/device/block.hpp"

namespace tilegrad::detail {

/// Sums go chunk by chunk, and then over the chunks' sums. That keeps them accurate, and apart from the tile
/// memory.
inline constexpr std::int64_t plane_chunk = 1024;

/// Kernels on `by_positions` views. Sums are for channels-first tensors only.
struct PlaneKernels {
    void (*sum_chunks)(const Block& block, double divisor);
    void (*fill)(const Block& block, double divisor);
};

}  // namespace tilegrad::detail
