#include "tilegrad/framework/device/isolation.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/memory.hpp"

namespace tilegrad::detail {
namespace {

constexpr std::size_t guard_bytes = 256;
/// All bits set is a NaN in every floating dtype.
constexpr std::byte poison{0xFF};

Shape distinct_shape(const View& view) {
    Shape shape(view.shape, view.shape + view.rank);
    for (int axis = 0; axis < view.rank; ++axis) {
        if (view.strides[axis] == 0) shape[axis] = std::min<std::int64_t>(shape[axis], 1);
    }
    return shape;
}

/// The place of one box, or of the scratch, in a tile's memory.
struct Room {
    std::size_t offset = 0;
    std::size_t bytes = 0;
    Shape shape;
    Ints strides;
};

bool is_untouched(const std::byte* guard) {
    return std::all_of(guard, guard + guard_bytes, [](std::byte byte) { return byte == poison; });
}

}  // namespace

std::size_t box_bytes(const View& view) {
    return element_count("tile", distinct_shape(view)) * size_of(view.dtype);
}

void run_isolated(const Plan& plan, Placement operands, const Block& block, const Kernel& kernel) {
    const std::size_t count = operands.size();
    std::vector<Room> rooms(count + 1);
    std::size_t total = guard_bytes;
    for (std::size_t i = 0; i <= count; ++i) {
        Room& room = rooms[i];
        if (i == count) {
            room.bytes = plan.scratch_bytes;
        } else if (operands[i].defined) {
            const View& view = block.views[i];
            room.bytes = box_bytes(view);
            room.shape = distinct_shape(view);
            room.strides = dense_strides(room.shape, memory_order(*operands[i].shape, *operands[i].strides));
            for (int axis = 0; axis < view.rank; ++axis) {
                if (view.strides[axis] == 0) room.strides[axis] = 0;
            }
        }
        room.offset = total;
        total += round_up(room.bytes, memory_alignment) + 2 * guard_bytes;
    }
    const Buffer memory(total);
    std::fill_n(memory.data(), total, poison);

    std::vector<View> copies(block.views, block.views + count);
    const auto side = [](const View& view) { return Strided{view.bytes, view.dtype, view.strides}; };
    for (std::size_t i = 0; i < count; ++i) {
        if (!operands[i].defined) continue;
        copies[i].bytes = memory.data() + rooms[i].offset;
        copies[i].strides = rooms[i].strides.data();
        if (is_copied_in(operands[i].access, block.first)) {
            copy_box(rooms[i].shape, side(block.views[i]), side(copies[i]));
        }
    }
    kernel({block.ranges, copies.data(), memory.data() + rooms[count].offset, block.first});
    for (std::size_t i = 0; i <= count; ++i) {
        const std::byte* start = memory.data() + rooms[i].offset;
        if (is_untouched(start - guard_bytes) && is_untouched(start + rooms[i].bytes)) continue;
        if (i == count) fail(plan.name, "the kernel wrote outside its {} bytes of scratch", plan.scratch_bytes);
        fail(plan.name, "the kernel wrote outside its box {} of operand {}; declare a wider reach", rooms[i].shape,
             i);
    }
    for (std::size_t i = 0; i < count; ++i) {
        if (operands[i].defined && operands[i].access != Operand::Access::Read) {
            copy_box(rooms[i].shape, side(copies[i]), side(block.views[i]));
        }
    }
}

}  // namespace tilegrad::detail
