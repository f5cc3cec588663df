#include "tilegrad/backends/gpu/runtime/memory_pool.hpp"

#include <algorithm>
#include <bit>

#include "tilegrad/framework/format.hpp"

namespace tilegrad::detail::gpu {
namespace {

constexpr std::size_t least_cache_limit = std::size_t{1} << 30U;

/// Eight classes per doubling waste at most an eighth of a block.
std::size_t block_size(std::size_t bytes) {
    const std::size_t step = std::max<std::size_t>(std::bit_floor(bytes) / 8, 512);
    return (std::max<std::size_t>(bytes, 1) + step - 1) / step * step;
}

}  // namespace

Memory MemoryPool::take(std::size_t bytes) {
    const std::size_t size = block_size(bytes);
    SizeClass& own = classes_[size];
    Memory memory = nullptr;
    if (!own.cached.empty()) {
        memory = own.cached.back();
        own.cached.pop_back();
        cached_bytes_ -= size;
    } else {
        // Shapes that keep changing would fill the device with sizes that never come again.
        if (cached_bytes_ > std::max(4 * peak_bytes_, least_cache_limit)) release_cached();
        own.cached.reserve(std::bit_ceil(own.blocks + 1));
        memory = driver_.allocate(size);
        if (memory == nullptr) {
            release_cached();
            memory = driver_.allocate(size);
        }
        if (memory == nullptr) {
            throw DriverError(fmt::format("out of memory: asked for {} bytes with {} in use; try a smaller batch",
                                          bytes, live_bytes_));
        }
        ++own.blocks;
    }
    live_bytes_ += size;
    peak_bytes_ = std::max(peak_bytes_, live_bytes_);
    return memory;
}

void MemoryPool::give(Memory memory, std::size_t bytes) noexcept {
    const std::size_t size = block_size(bytes);
    classes_.find(size)->second.cached.push_back(memory);
    live_bytes_ -= size;
    cached_bytes_ += size;
}

void MemoryPool::release_cached() noexcept {
    for (auto& [size, own] : classes_) {
        for (Memory memory : own.cached) driver_.free(memory);
        own.blocks -= own.cached.size();
        own.cached.clear();
    }
    cached_bytes_ = 0;
}

}  // namespace tilegrad::detail::gpu
