#include "tilegrad/framework/region.hpp"

#include <algorithm>

namespace tilegrad::detail {
namespace {

/// The extent without the axes whose steps are multiples of `period` bytes.
std::int64_t extent_within(const Region& region, std::int64_t period) {
    std::int64_t extent = region.element_size;
    for (std::size_t axis = 0; axis < region.shape.size(); ++axis) {
        const std::int64_t step = region.strides[axis] * region.element_size;
        if (step % period != 0) extent += (region.shape[axis] - 1) * step;
    }
    return extent;
}

/// Whether the two take different parts of every `period` bytes.
bool are_interleaved(const Region& a, const Region& b, std::int64_t period) {
    const std::int64_t shift = ((b.address - a.address) % period + period) % period;
    return shift >= extent_within(a, period) && shift + extent_within(b, period) <= period;
}

}  // namespace

Region::Region(const std::byte* first, DType dtype, Shape lengths, Ints steps)
    : address(reinterpret_cast<std::intptr_t>(first)),
      element_size(static_cast<std::int64_t>(size_of(dtype))),
      shape(std::move(lengths)),
      strides(std::move(steps)) {}

std::int64_t Region::extent() const {
    return std::ranges::count(shape, 0) > 0 ? 0 : extent_within(*this, INT64_MAX);
}

bool Region::may_overlap_itself() const {
    const Ints order = memory_order(shape, strides);
    std::int64_t inner = 1;
    for (std::size_t place = order.size(); place-- > 0;) {
        const std::int64_t axis = order[place];
        if (shape[axis] <= 1 || strides[axis] == 0) continue;
        if (strides[axis] < inner) return true;
        inner += (shape[axis] - 1) * strides[axis];
    }
    return false;
}

bool may_overlap(const Region& a, const Region& b) {
    if (std::max(a.address, b.address) >= std::min(a.address + a.extent(), b.address + b.extent())) return false;
    for (const Region* region : {&a, &b}) {
        for (const std::int64_t stride : region->strides) {
            if (stride > 0 && are_interleaved(a, b, stride * region->element_size)) return false;
        }
    }
    return true;
}

bool may_overlap(const Tensor& a, const Tensor& b) {
    const Storage& left = *a.body().storage;
    const Storage& right = *b.body().storage;
    // Only a caller's memory can belong to two storages.
    return (&left == &right || left.borrowed || right.borrowed) && may_overlap(Region(a), Region(b));
}

}  // namespace tilegrad::detail
