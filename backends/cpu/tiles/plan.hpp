// The planner: it cuts an iteration space into blocks. The cuts follow from the work and the tile memory
// alone, which is why results do not depend on tiles or workers. A kernel may choose its grains by the number of
// workers only where no sum depends on them.
#pragma once

#include <span>

#include "tilegrad/framework/device/launch.hpp"

namespace tilegrad::detail {

/// Below this cost, waking a worker takes longer than the work.
inline constexpr double min_block_cost = 16384;

/// An operand without its handle. It points into the tensor and the Work that it was made from.
struct Placed {
    std::byte* data = nullptr;  ///< Null for an undefined tensor.
    DType dtype = DType::Float32;
    Operand::Access access = Operand::Access::Read;
    const Shape* shape = nullptr;
    const Ints* strides = nullptr;
    const Box* box = nullptr;
    bool defined = false;

    int rank() const { return defined ? static_cast<int>(shape->size()) : 0; }
    Reach reach(int axis) const { return box->empty() ? Reach::along(axis) : (*box)[axis]; }
};
using Placement = std::span<const Placed>;

/// How a space is cut. Blocks that differ only along summed axes are the stages of one chain. Each chain is
/// divided into `groups` tasks, which run side by side and have partial sums of their own.
struct Plan {
    std::string_view name;
    SmallVector<Axis> space;
    Shape piece;  ///< The length of a block along each axis; the last may be shorter.
    std::int64_t chains = 1;
    std::int64_t stages = 1;
    std::int64_t groups = 1;
    std::size_t scratch_bytes = 0;

    std::int64_t tasks() const { return chains * groups; }
    std::int64_t pieces_along(std::size_t axis) const {
        return piece[axis] >= space[axis].length ? 1 : ceil_div(space[axis].length, piece[axis]);
    }
};

/// Cuts `work` for `device`. Fails if an isolated tile cannot hold the smallest block.
Plan make_plan(const Work& work, Placement operands, const DeviceOptions& device);

/// Cuts `work` into blocks of `piece`, with up to `groups` groups of stages where those may run side by side.
Plan plan_with_pieces(const Work& work, Placement operands, const Shape& piece, std::int64_t groups);

}  // namespace tilegrad::detail
