// The caching allocator. A training step frees and asks for the same sizes again and again, so freed blocks are
// kept: small ones by size class and per thread, without a lock, and large ones in one shared cache.
#include "tilegrad/framework/memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <new>

#if defined(__linux__)
#include <sys/sysinfo.h>
#endif

#include "tilegrad/framework/device/residency.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/primitives/backend.hpp"
#include "tilegrad/framework/process_lock.hpp"
#include "tilegrad/framework/segment_cache.hpp"

namespace tilegrad {
namespace detail {
namespace {

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define TILEGRAD_ADDRESS_SANITIZER
#endif
#endif
// A cache would hide overruns and late uses from AddressSanitizer.
#if defined(__SANITIZE_ADDRESS__) || defined(TILEGRAD_ADDRESS_SANITIZER)
constexpr bool caches_blocks = false;
#else
constexpr bool caches_blocks = true;
#endif

constexpr std::size_t mebibyte = std::size_t{1} << 20U;
constexpr std::size_t largest_small_block = 32768;
constexpr std::size_t small_cache_limit = 4 * mebibyte;
constexpr std::size_t least_large_cache_limit = 64 * mebibyte;
constexpr std::size_t most_large_cache_limit = 4096 * mebibyte;
constexpr std::size_t most_shared_segment = 128 * mebibyte;

/// Eight classes per doubling waste at most an eighth of a block.
constexpr std::size_t class_size(std::size_t bytes) {
    const std::size_t step = bytes <= 1024 ? memory_alignment : std::bit_floor(bytes) / 8;
    return (std::max<std::size_t>(bytes, 1) + step - 1) & ~(step - 1);
}

constexpr std::size_t huge_page = 2 * mebibyte;

constexpr std::align_val_t alignment_for(std::size_t bytes) {
    return std::align_val_t{caches_blocks && bytes >= huge_page ? huge_page : memory_alignment};
}

void to_system(void* block, std::size_t bytes) noexcept { ::operator delete(block, alignment_for(bytes)); }

std::atomic<std::size_t> live_bytes = 0;
std::atomic<std::size_t> peak_bytes = 0;

struct SmallCache {
    struct Free {
        Free* next;
    };
    Free* lists[largest_small_block / memory_alignment + 1];
    std::size_t bytes;
    std::size_t limit;  ///< Zero before the thread's first allocation, and once the thread is ending.
    bool opened;

    void clear() noexcept {
        for (Free*& list : lists) {
            while (list != nullptr) to_system(std::exchange(list, list->next), largest_small_block);
        }
        bytes = 0;
    }
};
constinit thread_local SmallCache small_cache{};

void open_small_cache() {
    struct Closer {
        ~Closer() {
            small_cache.limit = 0;
            small_cache.clear();
        }
    };
    thread_local const Closer closer;
    small_cache.opened = true;
    small_cache.limit = small_cache_limit;
}

struct LargeCache {
    SegmentCache segments{to_system};
    std::size_t most_live = 0;
};

LargeCache& large_cache() {
    // Never destroyed: a static tensor may be freed later than any other static.
    static auto* const cache = new LargeCache;
    return *cache;
}

/// Memory and swap together. A system may grant more than it has, and end the process once that is written.
std::size_t machine_bytes() {
#if defined(__linux__)
    if (struct sysinfo info{}; sysinfo(&info) == 0) return (info.totalram + info.totalswap) * info.mem_unit;
#endif
    return SIZE_MAX;
}

/// Null if the system has no such block.
std::byte* try_system(std::size_t bytes) {
    void* block = ::operator new(bytes, alignment_for(bytes), std::nothrow);
#if defined(__linux__)
    if (block != nullptr && caches_blocks && bytes >= huge_page) madvise(block, bytes, MADV_HUGEPAGE);
#endif
    return static_cast<std::byte*>(block);
}

void require_machine_has(std::size_t bytes) {
    // Asking takes a system call, which only a large block repays.
    if (bytes <= least_large_cache_limit) return;
    const std::size_t most = machine_bytes();
    require(bytes <= most, "allocate",
            "out of memory: asked for {} bytes, and this machine has {}; check the shapes, or try a smaller batch",
            bytes, most);
}

/// A block of `bytes`, and `extra` ones that an error does not speak of.
[[gnu::noinline]] std::byte* from_system(std::size_t bytes, std::size_t extra = 0) {
    require_machine_has(bytes);
    if (std::byte* block = try_system(bytes + extra)) return block;
    release_cached_memory();
    std::byte* block = try_system(bytes + extra);
    require(block != nullptr, "allocate", "out of memory: asked for {} bytes with {} in use; try a smaller batch",
            bytes, live_bytes.load());
    return block;
}

[[gnu::noinline]] std::byte* take_small(std::size_t size) {
    if (!small_cache.opened) open_small_cache();
    return from_system(size);
}

[[gnu::noinline]] std::byte* take_large(std::size_t bytes) {
    const std::size_t size = (bytes + memory_alignment - 1) & ~(memory_alignment - 1);
    LargeCache& cache = large_cache();
    std::size_t segment_size = 0;
    {
        const ProcessLock<LargeCache> lock;
        if (std::byte* block = cache.segments.take(size)) return block;
        // Segments grow with the work, so that few edges keep free blocks apart.
        segment_size =
            std::clamp(std::bit_floor(cache.segments.segment_bytes() / 2), huge_page, most_shared_segment);
    }
    std::byte* segment = segment_size >= size + SegmentCache::overhead ? try_system(segment_size) : nullptr;
    if (segment == nullptr) {
        segment_size = size + SegmentCache::overhead;
        segment = from_system(size, SegmentCache::overhead);
    }
    const ProcessLock<LargeCache> lock;
    cache.segments.add_segment(segment, segment_size);
    return cache.segments.take(size);
}

[[gnu::noinline]] void give_large(std::byte* block, std::size_t bytes) noexcept {
    LargeCache& cache = large_cache();
    const ProcessLock<LargeCache> lock;
    cache.most_live = std::max(cache.most_live, live_bytes.load(std::memory_order_relaxed) + bytes);
    cache.segments.give(block);
    cache.segments.shrink_to(std::clamp(2 * cache.most_live, least_large_cache_limit, most_large_cache_limit));
}

}  // namespace

std::byte* take_block(std::size_t bytes) {
    if constexpr (!caches_blocks) return from_system(std::max<std::size_t>(bytes, 1));
    if (bytes > largest_small_block) return take_large(bytes);
    const std::size_t size = class_size(bytes);
    SmallCache& cache = small_cache;
    SmallCache::Free*& list = cache.lists[size / memory_alignment];
    if (list == nullptr) return take_small(size);
    cache.bytes -= size;
    return reinterpret_cast<std::byte*>(std::exchange(list, list->next));
}

void give_block(std::byte* block, std::size_t bytes) noexcept {
    if constexpr (!caches_blocks) return to_system(block, bytes);
    if (bytes > largest_small_block) return give_large(block, bytes);
    const std::size_t size = class_size(bytes);
    SmallCache& cache = small_cache;
    if (cache.bytes + size > cache.limit) return to_system(block, size);
    SmallCache::Free*& list = cache.lists[size / memory_alignment];
    list = new (block) SmallCache::Free{list};
    cache.bytes += size;
}

[[gnu::flatten]] std::byte* allocate(std::size_t bytes) {
    std::byte* block = take_block(bytes);
    const std::size_t live = live_bytes.fetch_add(bytes, std::memory_order_relaxed) + bytes;
    std::size_t peak = peak_bytes.load(std::memory_order_relaxed);
    while (live > peak && !peak_bytes.compare_exchange_weak(peak, live, std::memory_order_relaxed)) {
    }
    return block;
}

void deallocate(std::byte* block, std::size_t bytes) noexcept {
    live_bytes.fetch_sub(bytes, std::memory_order_relaxed);
    give_block(block, bytes);
}

std::byte* allocate_mapped(std::size_t bytes) {
    require_machine_has(bytes);
    void* block = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(block != MAP_FAILED, "allocate",
            "out of memory: asked for {} bytes with {} in use; try a smaller batch", bytes, live_bytes.load());
#if defined(__linux__)
    // Writing the first byte must not bring in a huge page.
    madvise(block, bytes, MADV_NOHUGEPAGE);
#endif
    return static_cast<std::byte*>(block);
}

void deallocate_mapped(std::byte* block, std::size_t bytes) noexcept { munmap(block, bytes); }

}  // namespace detail

MemoryStats memory_stats() {
    const detail::SegmentCache& segments = detail::large_cache().segments;
    const detail::ProcessLock<detail::LargeCache> lock;
    return {detail::live_bytes, detail::peak_bytes, segments.cached_bytes() + detail::small_cache.bytes};
}

void reset_peak_memory() { detail::peak_bytes = detail::live_bytes.load(); }

void release_cached_memory() {
    if (detail::has_opened_gpu()) detail::release_cached_gpu_memory();
    detail::small_cache.clear();
    detail::LargeCache& cache = detail::large_cache();
    const detail::ProcessLock<detail::LargeCache> lock;
    cache.segments.shrink_to(0);
    cache.most_live = 0;
}

}  // namespace tilegrad
