// One tap table, applied along one axis of a box in memory.
#pragma once

#include <span>

#include "tilegrad/backends/cpu/resample/lane_table.hpp"
#include "tilegrad/framework/primitives/tap_table.hpp"

namespace tilegrad::detail {

/// A box of elements whose axes lie in order, the outermost first.
struct MemoryBox {
    std::byte* data;
    Shape shape;
    Ints strides;  ///< In elements.
};

struct TapPass {
    const TapTable& table;
    const LaneTable* lane_table;  ///< The same table for narrow lines, or null.
    int axis;
    std::int64_t source_origin;  ///< The position on the axis at which the source starts.
    Range outputs;               ///< The positions that the target holds.
    DType dtype;                 ///< Of both boxes: float32 or float64, unless the table only moves.
    bool streams = false;        ///< The target is too large for the cache, so use non-temporal stores.
    Lookahead later;
};

/// Fills `target` from `source`. The larger `workspace` is, up to the first cache's size, the faster it goes.
void run_pass(const TapPass& pass, const MemoryBox& source, const MemoryBox& target,
              std::span<std::byte> workspace);

}  // namespace tilegrad::detail
