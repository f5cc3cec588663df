#include "tilegrad/framework/segment_cache.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>

namespace tilegrad::detail {
namespace {

/// A rest smaller than this stays with its block.
constexpr std::size_t least_part = 4096;

std::size_t list_for(std::size_t bytes) {
    const auto doublings = static_cast<std::size_t>(std::bit_width(bytes)) - 4;
    return 8 * doublings + ((bytes >> doublings) & 7U);
}

/// Lets the system take back the whole pages of a run, which read as zeros afterwards.
void discard_pages(void* run, std::size_t bytes) {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    if (std::align(page, page, run, bytes) != nullptr) madvise(run, bytes / page * page, MADV_DONTNEED);
}

}  // namespace

/// It stands before its block. No two free parts are neighbours.
struct alignas(SegmentCache::overhead) SegmentCache::Part {
    std::size_t bytes;       ///< This header included.
    std::size_t resident;    ///< Of a free part. They are taken to be its first bytes.
    Part* before = nullptr;  ///< In the segment.
    Part* after = nullptr;
    Part* previous_free = nullptr;
    Part* next_free = nullptr;
    bool is_free = false;

    std::byte* start() { return reinterpret_cast<std::byte*>(this); }

    void absorb_next() {
        bytes += after->bytes;
        resident += after->resident;
        after = after->after;
        if (after != nullptr) after->before = this;
    }
};

void SegmentCache::link(Part* part) noexcept {
    part->is_free = true;
    part->previous_free = nullptr;
    part->next_free = std::exchange(free_lists_[list_for(part->bytes)], part);
    if (part->next_free != nullptr) part->next_free->previous_free = part;
    cached_bytes_ += part->resident;
}

void SegmentCache::unlink(Part* part) noexcept {
    part->is_free = false;
    (part->previous_free != nullptr ? part->previous_free->next_free : free_lists_[list_for(part->bytes)]) =
        part->next_free;
    if (part->next_free != nullptr) part->next_free->previous_free = part->previous_free;
    cached_bytes_ -= part->resident;
}

std::byte* SegmentCache::take(std::size_t bytes) noexcept {
    bytes += overhead;
    std::size_t list = list_for(bytes);
    // Only the first list has parts that are too small, and a search of all those could take long.
    Part* part = free_lists_[list];
    for (int tries = 16; part != nullptr && part->bytes < bytes; --tries)
        part = tries > 0 ? part->next_free : nullptr;
    while (part == nullptr && ++list < free_lists_.size()) part = free_lists_[list];
    if (part == nullptr) return nullptr;

    unlink(part);
    if (part->bytes - bytes >= least_part) {
        Part* rest = new (part->start() + bytes)
            Part{part->bytes - bytes, part->resident - std::min(part->resident, bytes), part, part->after};
        if (rest->after != nullptr) rest->after->before = rest;
        part->after = rest;
        part->bytes = bytes;
        link(rest);
    }
    return part->start() + overhead;
}

void SegmentCache::give(std::byte* block) noexcept {
    auto* part = reinterpret_cast<Part*>(block - overhead);
    part->resident = part->bytes;
    if (part->after != nullptr && part->after->is_free) {
        unlink(part->after);
        part->absorb_next();
    }
    if (part->before != nullptr && part->before->is_free) {
        part = part->before;
        unlink(part);
        part->absorb_next();
    }
    link(part);
}

void SegmentCache::add_segment(std::byte* segment, std::size_t bytes) noexcept {
    segment_bytes_ += bytes;
    link(new (segment) Part{bytes, 0});
}

void SegmentCache::shrink_to(std::size_t bytes) noexcept {
    // Where a part's resident bytes lie is a guess, so releasing everything trusts no count.
    const auto holds_too_much = [&] { return bytes == 0 || cached_bytes_ > bytes; };
    for (std::size_t list = free_lists_.size(); list-- > 0 && holds_too_much();) {
        for (Part* next = free_lists_[list]; next != nullptr && holds_too_much();) {
            Part* part = std::exchange(next, next->next_free);
            if (part->before == nullptr && part->after == nullptr) {
                unlink(part);
                segment_bytes_ -= part->bytes;
                free_segment_(part, part->bytes);
            } else if (part->resident > 0 || bytes == 0) {
                discard_pages(part->start() + overhead, part->bytes - overhead);
                cached_bytes_ -= std::exchange(part->resident, 0);
            }
        }
    }
}

}  // namespace tilegrad::detail
