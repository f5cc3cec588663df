// The caching allocator. A training step frees and asks for the same sizes again and again, so freed blocks are
// kept by size class: small ones per thread, without a lock, and large ones in one shared cache.
#include "tilegrad/framework/memory.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <deque>
#include <new>

#if defined(__linux__)
#include <sys/mman.h>
#include <sys/sysinfo.h>
#endif

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/process_lock.hpp"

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
constexpr std::size_t most_large_blocks = 2048;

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

class LargeCache {
public:
    /// The block of that class that was freed last, and so is the likeliest to be in the CPU's caches.
    std::byte* take(std::size_t size) {
        const ProcessLock<LargeCache> lock;
        most_live_ = std::max(most_live_, live_bytes.load(std::memory_order_relaxed) + size);
        const auto found =
            std::find_if(blocks_.rbegin(), blocks_.rend(), [&](Kept kept) { return kept.size == size; });
        if (found == blocks_.rend()) return nullptr;
        std::byte* block = found->block;
        blocks_.erase(std::next(found).base());
        bytes_ -= size;
        return block;
    }

    void give(std::byte* block, std::size_t size) noexcept {
        const ProcessLock<LargeCache> lock;
        try {
            blocks_.push_back({block, size});
        } catch (const std::bad_alloc&) {
            return to_system(block, size);
        }
        bytes_ += size;
        const std::size_t limit = std::clamp(2 * most_live_, least_large_cache_limit, most_large_cache_limit);
        while (bytes_ > limit || blocks_.size() > most_large_blocks) drop_oldest();
    }

    void clear() {
        const ProcessLock<LargeCache> lock;
        while (!blocks_.empty()) drop_oldest();
        most_live_ = 0;
    }

    std::size_t bytes() {
        const ProcessLock<LargeCache> lock;
        return bytes_;
    }

private:
    struct Kept {
        std::byte* block;
        std::size_t size;
    };

    void drop_oldest() noexcept {
        to_system(blocks_.front().block, blocks_.front().size);
        bytes_ -= blocks_.front().size;
        blocks_.pop_front();
    }

    std::deque<Kept> blocks_;
    std::size_t bytes_ = 0;
    std::size_t most_live_ = 0;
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

[[gnu::noinline]] std::byte* from_system(std::size_t bytes) {
    // Asking takes a system call, which only a large block repays.
    if (bytes > least_large_cache_limit) {
        const std::size_t most = machine_bytes();
        require(
            bytes <= most, "allocate",
            "out of memory: asked for {} bytes, and this machine has {}; check the shapes, or try a smaller batch",
            bytes, most);
    }
    void* block = ::operator new(bytes, alignment_for(bytes), std::nothrow);
    if (block == nullptr) {
        release_cached_memory();
        block = ::operator new(bytes, alignment_for(bytes), std::nothrow);
        require(block != nullptr, "allocate",
                "out of memory: asked for {} bytes with {} in use; try a smaller batch", bytes, live_bytes.load());
    }
#if defined(__linux__)
    if (caches_blocks && bytes >= huge_page) madvise(block, bytes, MADV_HUGEPAGE);
#endif
    return static_cast<std::byte*>(block);
}

[[gnu::noinline]] std::byte* take_slowly(std::size_t size) {
    if (size <= largest_small_block) {
        if (!small_cache.opened) open_small_cache();
    } else if (std::byte* block = large_cache().take(size)) {
        return block;
    }
    return from_system(size);
}

[[gnu::noinline]] void give_large(std::byte* block, std::size_t size) noexcept { large_cache().give(block, size); }

}  // namespace

std::byte* take_block(std::size_t bytes) {
    if constexpr (!caches_blocks) return from_system(std::max<std::size_t>(bytes, 1));
    const std::size_t size = class_size(bytes);
    if (size <= largest_small_block) {
        SmallCache& cache = small_cache;
        if (SmallCache::Free*& list = cache.lists[size / memory_alignment]; list != nullptr) {
            cache.bytes -= size;
            return reinterpret_cast<std::byte*>(std::exchange(list, list->next));
        }
    }
    return take_slowly(size);
}

void give_block(std::byte* block, std::size_t bytes) noexcept {
    if constexpr (!caches_blocks) return to_system(block, bytes);
    const std::size_t size = class_size(bytes);
    if (size > largest_small_block) return give_large(block, size);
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

}  // namespace detail

MemoryStats memory_stats() {
    return {detail::live_bytes, detail::peak_bytes, detail::large_cache().bytes() + detail::small_cache.bytes};
}

void reset_peak_memory() { detail::peak_bytes = detail::live_bytes.load(); }

void release_cached_memory() {
    detail::small_cache.clear();
    detail::large_cache().clear();
}

}  // namespace tilegrad
