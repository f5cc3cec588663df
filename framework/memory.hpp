#pragma once

#include <cstddef>

namespace tilegrad {

/// The memory that the allocator holds for tensors and for kernels' scratch space, summed over all threads.
struct MemoryStats {
    std::size_t live_bytes = 0;  ///< The bytes in use now.
    std::size_t peak_bytes = 0;  ///< The most bytes in use at once since `reset_peak_memory`.
    /// The bytes that were freed and are kept for reuse, not counting small blocks that other threads have cached.
    std::size_t cached_bytes = 0;
};

/// Returns the allocator's current statistics.
MemoryStats memory_stats();
/// Resets `peak_bytes` to the current `live_bytes`.
void reset_peak_memory();
/// Returns cached memory to the system, both on the host and on GPUs, like `torch.cuda.empty_cache`.
void release_cached_memory();

namespace detail {

inline constexpr std::size_t memory_alignment = 64;

/// Aligned memory that counts in `memory_stats`. Throws an Error if the system has none.
std::byte* allocate(std::size_t bytes);
/// Takes back a block; `bytes` is what it was asked for with.
void deallocate(std::byte* block, std::size_t bytes) noexcept;

/// As `allocate` and `deallocate`, for a block whose pages take no memory until they are written. The counts leave
/// it out.
std::byte* allocate_mapped(std::size_t bytes);
void deallocate_mapped(std::byte* block, std::size_t bytes) noexcept;

/// As `allocate` and `deallocate`, for the library's bookkeeping, which the counts leave out.
std::byte* take_block(std::size_t bytes);
void give_block(std::byte* block, std::size_t bytes) noexcept;

/// Owns one block from `allocate`.
class Buffer {
public:
    explicit Buffer(std::size_t bytes) : data_(bytes == 0 ? nullptr : allocate(bytes)), bytes_(bytes) {}
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
    ~Buffer() {
        if (data_ != nullptr) deallocate(data_, bytes_);
    }

    std::byte* data() const { return data_; }

private:
    std::byte* data_;
    std::size_t bytes_;
};

}  // namespace detail
}  // namespace tilegrad
