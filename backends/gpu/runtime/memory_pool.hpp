#pragma once

#include <unordered_map>

#include "tilegrad/backends/gpu/drivers/driver.hpp"

namespace tilegrad::detail::gpu {

/// The caching allocator of one GPU. Its one queue runs in order, so a block can serve again as soon as it is given
/// back.
class MemoryPool {
public:
    explicit MemoryPool(Driver& driver) : driver_(driver) {}

    /// Throws a DriverError if the device has no room, even without the cached blocks.
    Memory take(std::size_t bytes);
    void give(Memory memory, std::size_t bytes) noexcept;
    void release_cached() noexcept;

private:
    struct SizeClass {
        std::vector<Memory> cached;  ///< It has room for all blocks of the class.
        std::size_t blocks = 0;
    };

    Driver& driver_;
    std::unordered_map<std::size_t, SizeClass> classes_;
    std::size_t live_bytes_ = 0;
    std::size_t peak_bytes_ = 0;
    std::size_t cached_bytes_ = 0;
};

}  // namespace tilegrad::detail::gpu
