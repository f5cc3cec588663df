#include "robustness/watched_heap.hpp"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>
#include <thread>

#include "tilegrad/framework/memory.hpp"
#include "tilegrad/ops/resize/tap_cache.hpp"

namespace tilegrad::testing {
namespace {

std::atomic<std::int64_t> live_blocks = 0;
std::atomic<std::int64_t> live_bytes = 0;
std::atomic<std::int64_t> total_bytes = 0;

std::atomic<bool> is_armed = false;
std::atomic<bool> has_struck = false;
std::atomic<Shortage> kind = Shortage::Brief;
std::atomic<std::int64_t> countdown = 0;
/// The thread that has had the first failure of a brief shortage, until it has had the second.
std::atomic<std::thread::id> retrying_thread;

bool should_fail(bool is_tensor) {
    if (!is_armed || (kind == Shortage::Tensors && !is_tensor)) return false;
    const std::int64_t left = countdown--;
    if (left > 0) return false;
    if (kind == Shortage::Brief) {
        // If another thread took the second failure, both would succeed at their second try, and nothing would
        // throw.
        std::thread::id self = std::this_thread::get_id();
        if (left == 0) retrying_thread = self;
        if (left < 0 && !retrying_thread.compare_exchange_strong(self, {})) return false;
    }
    return has_struck = true;
}

/// `may_be_null` marks the form that the allocator of tensors uses.
void* take(std::size_t bytes, std::align_val_t alignment, bool may_be_null) {
    const auto step = static_cast<std::size_t>(alignment);
    void* block = nullptr;
    if (should_fail(may_be_null && step >= detail::memory_alignment) ||
        posix_memalign(&block, std::max(step, sizeof block), bytes) != 0) {
        if (may_be_null) return nullptr;
        throw std::bad_alloc();
    }
    ++live_blocks;
    total_bytes += static_cast<std::int64_t>(bytes);
    live_bytes += static_cast<std::int64_t>(malloc_usable_size(block));
    return block;
}

void give(void* block) noexcept {
    if (block == nullptr) return;
    --live_blocks;
    live_bytes -= static_cast<std::int64_t>(malloc_usable_size(block));
    std::free(block);
}

constexpr std::align_val_t plain{alignof(std::max_align_t)};

}  // namespace

std::int64_t heap_blocks() { return live_blocks; }
std::int64_t heap_bytes() { return live_bytes; }
std::int64_t allocated_bytes() { return total_bytes; }

std::int64_t settled_heap_blocks() {
    // The cache holds 128 tables, so these push all others out.
    for (std::int64_t i = 0; i < 128; ++i) {
        detail::tap_table({.add_taps = detail::add_same_position, .in = 5000 + i, .out = 1}, false, DType::Float32);
    }
    release_cached_memory();
    return heap_blocks();
}

FailingAllocations::FailingAllocations(std::int64_t allowed, Shortage shortage) {
    countdown = allowed;
    kind = shortage;
    retrying_thread = std::thread::id();
    has_struck = false;
    is_armed = true;
}

FailingAllocations::~FailingAllocations() { is_armed = false; }

bool FailingAllocations::have_struck() { return has_struck; }

}  // namespace tilegrad::testing

// Every form is replaced, since AddressSanitizer's own do not call each other.
using std::align_val_t;
using std::nothrow_t;
using std::size_t;
using tilegrad::testing::give;
using tilegrad::testing::plain;
using tilegrad::testing::take;

#define TILEGRAD_REPLACE(NEW, DELETE)                                                                        \
    void* NEW(size_t bytes) { return take(bytes, plain, false); }                                            \
    void* NEW(size_t bytes, align_val_t step) { return take(bytes, step, false); }                           \
    void* NEW(size_t bytes, const nothrow_t&) noexcept { return take(bytes, plain, true); }                  \
    void* NEW(size_t bytes, align_val_t step, const nothrow_t&) noexcept { return take(bytes, step, true); } \
    void DELETE(void* block) noexcept { give(block); }                                                       \
    void DELETE(void* block, size_t) noexcept { give(block); }                                               \
    void DELETE(void* block, align_val_t) noexcept { give(block); }                                          \
    void DELETE(void* block, size_t, align_val_t) noexcept { give(block); }                                  \
    void DELETE(void* block, const nothrow_t&) noexcept { give(block); }                                     \
    void DELETE(void* block, align_val_t, const nothrow_t&) noexcept { give(block); }

TILEGRAD_REPLACE(operator new, operator delete)
TILEGRAD_REPLACE(operator new[], operator delete[])
