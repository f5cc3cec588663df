// The cache of large blocks. A step frees activations and then asks for gradients of other sizes, so free blocks
// are split and joined. Kept by size alone, they would take half as much memory again.
#pragma once

#include <array>
#include <cstddef>

namespace tilegrad::detail {

/// Hands out parts of the segments that it is given. It allocates nothing itself, and has no lock.
class SegmentCache {
public:
    using FreeSegment = void (*)(void* segment, std::size_t bytes) noexcept;
    /// What a segment needs beyond the bytes of a block.
    static constexpr std::size_t overhead = 64;

    explicit SegmentCache(FreeSegment free_segment) : free_segment_(free_segment) {}

    /// Null if no free part is large enough. `bytes` is a multiple of 64, like a segment's address and size.
    std::byte* take(std::size_t bytes) noexcept;
    void give(std::byte* block) noexcept;
    void add_segment(std::byte* segment, std::size_t bytes) noexcept;
    /// Returns free memory to the system, the largest parts first, until at most `bytes` are cached.
    void shrink_to(std::size_t bytes) noexcept;

    /// The free bytes that have been in use, and so are resident.
    std::size_t cached_bytes() const { return cached_bytes_; }
    std::size_t segment_bytes() const { return segment_bytes_; }

private:
    struct Part;

    void link(Part* part) noexcept;
    void unlink(Part* part) noexcept;

    /// By size, with eight lists per doubling. The last one freed comes first, as it may be in the CPU's caches.
    std::array<Part*, std::size_t{8} * 64> free_lists_{};
    FreeSegment free_segment_;
    std::size_t cached_bytes_ = 0;
    std::size_t segment_bytes_ = 0;
};

}  // namespace tilegrad::detail
