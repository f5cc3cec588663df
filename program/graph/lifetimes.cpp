#include "tilegrad/program/graph/lifetimes.hpp"

#include <algorithm>
#include <map>
#include <queue>
#include <set>
#include <span>
#include <utility>

#include "tilegrad/framework/memory.hpp"
#include "tilegrad/framework/shape.hpp"

namespace tilegrad::detail {
namespace {

/// Placing by size packs best, but takes quadratic time. So only this many buffers are placed that way.
constexpr std::size_t most_placed_by_size = 2048;

std::size_t aligned_bytes(const Lifetime& buffer) { return round_up(buffer.bytes, memory_alignment); }

/// Each buffer in turn takes the lowest gap that holds it. Returns the end of the highest.
std::size_t place_by_size(std::span<Lifetime*> buffers) {
    std::vector<Lifetime> by_offset;
    std::size_t end = 0;
    for (Lifetime* buffer : buffers) {
        buffer->offset = 0;
        for (const Lifetime& other : by_offset) {
            if (other.offset >= buffer->offset + buffer->bytes) break;
            if (other.last >= buffer->first && other.first <= buffer->last)
                buffer->offset = std::max(buffer->offset, other.offset + aligned_bytes(other));
        }
        by_offset.insert(std::ranges::upper_bound(by_offset, buffer->offset, {}, &Lifetime::offset), *buffer);
        end = std::max(end, buffer->offset + aligned_bytes(*buffer));
    }
    return end;
}

/// A best-fit allocator of offsets, which joins free neighbours.
class OffsetAllocator {
public:
    explicit OffsetAllocator(std::size_t start) : top_(start) {}

    std::size_t take(std::size_t bytes) {
        const auto best = by_size_.lower_bound({bytes, 0});
        if (best == by_size_.end()) return std::exchange(top_, top_ + bytes);
        const auto [size, offset] = *best;
        erase_gap(by_offset_.find(offset));
        if (size > bytes) add_gap(offset + bytes, size - bytes);
        return offset;
    }

    void give(std::size_t offset, std::size_t bytes) {
        if (const auto after = by_offset_.find(offset + bytes); after != by_offset_.end())
            bytes += erase_gap(after);
        if (const auto next = by_offset_.lower_bound(offset); next != by_offset_.begin()) {
            if (const auto before = std::prev(next); before->first + before->second == offset) {
                offset = before->first;
                bytes += erase_gap(before);
            }
        }
        if (offset + bytes == top_) {
            top_ = offset;
        } else {
            add_gap(offset, bytes);
        }
    }

private:
    void add_gap(std::size_t offset, std::size_t bytes) {
        by_offset_[offset] = bytes;
        by_size_.emplace(bytes, offset);
    }

    std::size_t erase_gap(std::map<std::size_t, std::size_t>::iterator gap) {
        const auto [offset, bytes] = *gap;
        by_size_.erase({bytes, offset});
        by_offset_.erase(gap);
        return bytes;
    }

    std::size_t top_;
    std::map<std::size_t, std::size_t> by_offset_;
    std::set<std::pair<std::size_t, std::size_t>> by_size_;
};

/// Allocates and frees the buffers in the order of time, from `start` up. Returns the end of the highest.
std::size_t place_by_time(std::vector<Lifetime*> buffers, std::size_t start) {
    std::ranges::stable_sort(buffers, {}, &Lifetime::first);
    const auto ends_later = [](const Lifetime* a, const Lifetime* b) { return a->last > b->last; };
    std::priority_queue<const Lifetime*, std::vector<const Lifetime*>, decltype(ends_later)> alive;
    OffsetAllocator allocator(start);
    std::size_t end = start;
    for (Lifetime* buffer : buffers) {
        for (; !alive.empty() && alive.top()->last < buffer->first; alive.pop())
            allocator.give(alive.top()->offset, aligned_bytes(*alive.top()));
        buffer->offset = allocator.take(aligned_bytes(*buffer));
        end = std::max(end, buffer->offset + aligned_bytes(*buffer));
        alive.push(buffer);
    }
    return end;
}

}  // namespace

std::size_t assign_offsets(std::vector<Lifetime>& buffers) {
    std::vector<Lifetime*> by_size;
    for (Lifetime& buffer : buffers) {
        if (buffer.bytes > 0) by_size.push_back(&buffer);
    }
    std::ranges::stable_sort(by_size, std::greater(), &Lifetime::bytes);
    const std::size_t time_alone = place_by_time(by_size, 0);
    const auto rest =
        by_size.begin() + std::ssize(std::span(by_size).first(std::min(by_size.size(), most_placed_by_size)));
    const std::size_t mixed = place_by_time({rest, by_size.end()}, place_by_size({by_size.begin(), rest}));
    return mixed <= time_alone ? mixed : place_by_time(by_size, 0);
}

}  // namespace tilegrad::detail
