#include "tilegrad/program/capture/lifetimes.hpp"

#include <algorithm>

#include "tilegrad/framework/memory.hpp"
#include "tilegrad/framework/shape.hpp"

namespace tilegrad::detail {

// The largest buffer comes first, and each takes the lowest gap that holds it.
std::size_t assign_offsets(std::vector<Lifetime>& buffers) {
    std::vector<Lifetime*> by_size;
    for (Lifetime& buffer : buffers) {
        if (buffer.bytes > 0) by_size.push_back(&buffer);
    }
    std::ranges::stable_sort(by_size, std::greater(), &Lifetime::bytes);
    std::vector<const Lifetime*> by_offset;
    std::size_t total = 0;
    for (Lifetime* buffer : by_size) {
        buffer->offset = 0;
        for (const Lifetime* other : by_offset) {
            if (other->offset >= buffer->offset + buffer->bytes) break;
            if (other->last < buffer->first || other->first > buffer->last) continue;
            buffer->offset =
                std::max<std::size_t>(buffer->offset, round_up(other->offset + other->bytes, memory_alignment));
        }
        by_offset.insert(std::ranges::upper_bound(by_offset, buffer->offset, {}, &Lifetime::offset), buffer);
        total = std::max(total, buffer->offset + buffer->bytes);
    }
    return total;
}

}  // namespace tilegrad::detail
