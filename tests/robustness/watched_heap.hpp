// A replacement for operator new that counts what is live, and fails on demand. Tensors come from there too.
#pragma once

#include <cstdint>

namespace tilegrad::testing {

/// What all threads hold now.
std::int64_t heap_blocks();
std::int64_t heap_bytes();
/// All that has been allocated so far, whether it has been freed or not.
std::int64_t allocated_bytes();

/// `heap_blocks`, with the caches in a known state: none of blocks, and the same resize tables each time.
std::int64_t settled_heap_blocks();

/// Which allocations fail, from the chosen one on.
enum class Shortage {
    Brief,    ///< Two on one thread, since the allocator of tensors tries again.
    Lasting,  ///< All, so that cleaning up has no memory either.
    Tensors,  ///< All of tensors and scratch. Others neither fail nor count.
};

/// While it lives, allocations on any thread fail after `allowed` of them.
class FailingAllocations {
public:
    FailingAllocations(std::int64_t allowed, Shortage shortage);
    FailingAllocations(const FailingAllocations&) = delete;
    FailingAllocations& operator=(const FailingAllocations&) = delete;
    ~FailingAllocations();

    /// Whether an allocation failed under the latest one.
    static bool have_struck();
};

}  // namespace tilegrad::testing
