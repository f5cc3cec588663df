// Where the values of a storage are: on the host, on a GPU, or on both.
#pragma once

#include <atomic>
#include <mutex>

#include "tilegrad/framework/storage.hpp"

namespace tilegrad::detail {

/// A storage's memory on a GPU.
class DeviceCopy {
public:
    virtual ~DeviceCopy() = default;
    /// Waits for the GPU, and writes the storage's bytes on the host. The caller holds `gpu_mutex`.
    virtual void download(const Storage& storage) = 0;
};

/// The most that a GPU's kernel may assume of where an operand starts in its storage, in bytes.
inline constexpr std::int64_t gpu_alignment = 16;

/// Guards every GPU, and every change of residency that involves one.
std::recursive_mutex& gpu_mutex();

/// Until a GPU may be involved, ops skip all of this.
enum class GpuUse : std::uint8_t { None, DefaultUnread, Opened };
inline constinit std::atomic<GpuUse> gpu_use = GpuUse::DefaultUnread;

inline bool has_opened_gpu() { return gpu_use.load(std::memory_order_relaxed) == GpuUse::Opened; }

}  // namespace tilegrad::detail
