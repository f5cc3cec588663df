#include "tilegrad/backends/cpu/tiles/isolation.hpp"

#include <algorithm>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/host_copy.hpp"
#include "tilegrad/framework/memory.hpp"

namespace tilegrad::detail {
namespace {

constexpr std::size_t guard_bytes = 256;
/// All bits set is a NaN in every floating dtype.
constexpr std::byte unset_byte{0xFF};

/// The place of one box, or of the scratch, in a tile's memory.
struct Room {
    std::byte* start;
    std::size_t bytes;
};

bool is_untouched(const std::byte* guard) {
    return std::all_of(guard, guard + guard_bytes, [](std::byte byte) { return byte == unset_byte; });
}

}  // namespace

Shape distinct_shape(const View& view) {
    Shape shape(view.shape, view.shape + view.rank);
    for (int axis = 0; axis < view.rank; ++axis) {
        if (view.strides[axis] == 0) shape[axis] = std::min<std::int64_t>(shape[axis], 1);
    }
    return shape;
}

Ints copy_strides(const Placed& operand, const View& view) {
    Ints strides = dense_strides(distinct_shape(view), memory_order(*operand.shape, *operand.strides));
    for (int axis = 0; axis < view.rank; ++axis) {
        if (view.strides[axis] == 0) strides[axis] = 0;
    }
    return strides;
}

std::size_t box_bytes(const View& view) {
    return element_count("tile", distinct_shape(view)) * size_of(view.dtype);
}

std::size_t whole_bytes(const Placed& operand) {
    if (!operand.defined) return 0;
    return box_bytes(
        {nullptr, operand.dtype, operand.rank(), nullptr, operand.shape->data(), operand.strides->data()});
}

std::size_t isolation_bytes(const Plan& plan, Placement operands, const DeviceOptions& device) {
    std::size_t whole = round_up(plan.scratch_bytes, memory_alignment);
    for (const Placed& operand : operands) whole += round_up(whole_bytes(operand), memory_alignment);
    return round_up(std::min(whole, device.tile_memory), memory_alignment) +
           (2 * operands.size() + 3) * guard_bytes;
}

void run_isolated(const Plan& plan, Placement operands, const Block& block, const Kernel& kernel) {
    const std::size_t count = operands.size();
    SmallVector<Room, 11> rooms;
    std::byte* end = block.scratch + guard_bytes;
    std::size_t axis_count = 0;
    for (std::size_t i = 0; i <= count; ++i) {
        const std::size_t bytes = i == count            ? plan.scratch_bytes
                                  : operands[i].defined ? box_bytes(block.views[i])
                                                        : 0;
        rooms.push_back({end, bytes});
        end += round_up(bytes, memory_alignment) + 2 * guard_bytes;
        if (i < count) axis_count += operands[i].rank();
    }
    std::fill(block.scratch, end, unset_byte);

    SmallVector<View, 10> copies(block.views, block.views + count);
    SmallVector<std::int64_t, 48> strides;
    strides.reserve(axis_count);
    const auto side = [](const View& view) { return Strided{view.bytes, view.dtype, view.strides}; };
    for (std::size_t i = 0; i < count; ++i) {
        if (!operands[i].defined) continue;
        const View& view = block.views[i];
        copies[i].bytes = rooms[i].start;
        copies[i].strides = strides.end();
        for (const std::int64_t stride : copy_strides(operands[i], view)) strides.push_back(stride);
        if (is_copied_in(operands[i].access, block.first))
            copy_box(distinct_shape(view), side(view), side(copies[i]));
    }
    kernel({block.ranges, copies.data(), rooms[count].start, block.first});
    for (std::size_t i = 0; i <= count; ++i) {
        if (is_untouched(rooms[i].start - guard_bytes) && is_untouched(rooms[i].start + rooms[i].bytes)) continue;
        if (i == count) fail(plan.name, "the kernel wrote outside its {} bytes of scratch", plan.scratch_bytes);
        fail(plan.name, "the kernel wrote outside its box {} of operand {}; declare a wider reach",
             distinct_shape(block.views[i]), i);
    }
    for (std::size_t i = 0; i < count; ++i) {
        if (operands[i].defined && operands[i].access != Operand::Access::Read) {
            copy_box(distinct_shape(block.views[i]), side(copies[i]), side(block.views[i]));
        }
    }
}

}  // namespace tilegrad::detail
