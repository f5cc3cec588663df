// Copies between two orders of the same elements, where the orders differ in a few short axes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilegrad/framework/device/block.hpp"

namespace tilegrad::detail {

/// Copies `source` to `target`, which has its shape and dtype, with the kernel that suits their strides.
void move_elements(const View& source, const View& target);

/// One axis of a copy. The strides are in elements.
struct MoveLoop {
    std::int64_t count = 1;
    std::int64_t source = 0;
    std::int64_t target = 0;
};

/// The innermost axes of a copy. One side is packed: it holds element i of every strand before element i + 1 of
/// any.
struct Move {
    MoveLoop outer;
    MoveLoop inner;
    std::int64_t length = 1;                ///< The elements of each strand.
    std::int64_t strands = 1;               ///< How many there are.
    const std::int64_t* offsets = nullptr;  ///< Where each starts, on the side that is not packed.
};

using Mover = void (*)(const Move& move, const std::byte* source, std::byte* target);

/// Each member picks a kernel for elements of `size` bytes.
struct MoveKernels {
    /// Interleaves strands in registers, or with `unpack` splits them. Null if no kernel takes that many, that
    /// short.
    Mover (*weaver)(std::size_t size, std::int64_t strands, std::int64_t length, bool unpack);
    /// Packs any number of strands of one element.
    Mover (*picker)(std::size_t size);
};

}  // namespace tilegrad::detail
