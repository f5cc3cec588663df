#include "tilegrad/backends/cpu/tiles/guarded_tile.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "tilegrad/backends/cpu/tiles/isolation.hpp"
#include "tilegrad/framework/host_copy.hpp"

namespace tilegrad::detail {
namespace {

constexpr std::size_t least_margin = 1024;

struct OutsideBox : Error {
    OutsideBox(const std::int64_t* view_origin, std::initializer_list<std::int64_t> index)
        : Error(fmt::format("[{}]", fmt::join(index.begin(), index.end(), ", "))), origin(view_origin) {}

    const std::int64_t* origin;
};

/// A box as slices, as in "[0:2, 5:9]".
std::string slices(const View& view) {
    std::vector<std::string> parts(view.rank);
    for (int axis = 0; axis < view.rank; ++axis)
        parts[axis] = fmt::format("{}:{}", view.origin[axis], view.origin[axis] + view.shape[axis]);
    return fmt::format("[{}]", fmt::join(parts, ", "));
}

bool is_all(std::byte value, const std::byte* begin, std::size_t count) {
    return count == 0 || (*begin == value && std::memcmp(begin, begin + 1, count - 1) == 0);
}

Strided elements_of(const View& view) { return {view.bytes, view.dtype, view.strides}; }

}  // namespace

void fail_outside_box(const std::int64_t* origin, std::initializer_list<std::int64_t> index) {
    throw OutsideBox(origin, index);
}

GuardedTile::Room::Room(std::size_t most_bytes, Poison fill)
    : margin(round_up(most_bytes + least_margin, memory_alignment)), memory(3 * margin), poison(fill) {
    std::fill_n(memory.data(), 3 * margin, poison.around);
}

bool GuardedTile::Room::is_clean(std::size_t bytes, std::size_t reach) const {
    return is_all(poison.around, start() - reach, reach) && is_all(poison.around, start() + bytes, reach);
}

GuardedTile::GuardedTile(Placement operands, std::size_t scratch_bytes, std::span<const std::string> labels,
                         std::span<const Poison> poisons)
    : operands_(operands), scratch_bytes_(scratch_bytes), labels_(labels) {
    for (std::size_t i = 0; i < operands.size(); ++i) rooms_.emplace_back(whole_bytes(operands[i]), poisons[i]);
    rooms_.emplace_back(scratch_bytes, poisons.back());
}

View GuardedTile::copy_in(std::size_t operand, const View& view, bool first) {
    const Placed& placed = operands_[operand];
    if (!placed.defined) return view;
    Room& room = rooms_[operand];
    room.strides = copy_strides(placed, view);
    const View copy{room.start(), view.dtype, view.rank, view.origin, view.shape, room.strides.data(), true};
    if (is_copied_in(placed.access, first)) {
        copy_box(distinct_shape(view), elements_of(view), elements_of(copy));
    } else {
        std::fill_n(copy.bytes, box_bytes(view), room.poison.inside);
    }
    if (placed.access == Operand::Access::Read) room.input.assign(copy.bytes, copy.bytes + box_bytes(view));
    return copy;
}

void GuardedTile::copy_out(std::size_t operand, const View& copy, const View& view) {
    if (!operands_[operand].defined) return;
    const Room& room = rooms_[operand];
    const std::size_t bytes = box_bytes(view);
    if (!room.is_clean(bytes, bytes + least_margin)) fail_on_write(operand, " " + slices(view));
    if (operands_[operand].access != Operand::Access::Read) {
        copy_box(distinct_shape(view), elements_of(copy), elements_of(view));
    } else if (bytes > 0 && std::memcmp(room.input.data(), copy.bytes, bytes) != 0) {
        throw KernelFault(fmt::format("the kernel wrote to {}, which it only reads; declare it with updates()",
                                      labels_[operand]));
    }
    std::fill_n(copy.bytes, bytes, room.poison.around);
}

void GuardedTile::fail_on_write(std::size_t room, const std::string& box) const {
    throw KernelFault(
        room == operands_.size()
            ? fmt::format("the kernel wrote outside its {} bytes of scratch; ask for more in "
                          "Work::scratch",
                          scratch_bytes_)
            : fmt::format("the kernel wrote outside its box{} of {}; a block may write only its own box", box,
                          labels_[room]));
}

void GuardedTile::run(const Block& block, const Kernel& kernel) {
    const std::size_t count = operands_.size();
    SmallVector<View, 10> copies;
    for (std::size_t i = 0; i < count; ++i) copies.push_back(copy_in(i, block.views[i], block.first));
    const Room& scratch = rooms_.back();
    std::fill_n(scratch.start(), scratch_bytes_, scratch.poison.inside);
    try {
        kernel({block.ranges, copies.data(), scratch.start(), block.first});
    } catch (const OutsideBox& access) {
        for (std::size_t i = 0; i < count; ++i) {
            if (copies[i].rank == 0 || copies[i].origin != access.origin) continue;
            throw KernelFault(
                fmt::format("the kernel asked for {} of {}, outside its box {}; declare a wider reach",
                            access.what(), labels_[i], slices(copies[i])));
        }
        throw KernelFault(fmt::format("the kernel asked for {} of a view, outside its box", access.what()));
    }
    for (std::size_t i = 0; i < count; ++i) copy_out(i, copies[i], block.views[i]);
}

void GuardedTile::require_clean_margins() const {
    for (std::size_t i = 0; i < rooms_.size(); ++i) {
        const Room& room = rooms_[i];
        const std::size_t used = i == operands_.size() ? scratch_bytes_ : 0;
        if (!is_all(room.poison.around, room.memory.data(), room.margin) ||
            !is_all(room.poison.around, room.start() + used, 2 * room.margin - used))
            fail_on_write(i, "");
    }
}

}  // namespace tilegrad::detail
