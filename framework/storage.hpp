#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>

namespace tilegrad::detail {

/// The count of an object's owners.
class ReferenceCount {
public:
    void retain() noexcept { count_.fetch_add(1, std::memory_order_relaxed); }
    /// True for the last owner. A sole owner has nobody to race with, and skips the costly atomic write.
    bool release() noexcept { return is_sole() || count_.fetch_sub(1, std::memory_order_acq_rel) == 1; }
    bool is_sole() const noexcept { return count() == 1; }
    std::int32_t count() const noexcept { return count_.load(std::memory_order_acquire); }

private:
    std::atomic<std::int32_t> count_ = 1;
};

class DeviceCopy;

/// Which copy of a storage has its values. A blank one has none yet, so nothing needs to move.
enum class Residency : std::uint8_t { Host, Both, Device, Blank };

/// The bytes that a tensor and its views share.
struct Storage {
    ReferenceCount references;
    std::uint32_t version = 0;                    ///< Goes up with every write.
    std::atomic<std::uint16_t> open_writers = 0;  ///< Mutable views that can write at any time, unseen.
    bool borrowed = false;                        ///< The bytes are a caller's.
    std::atomic<bool> holds_weights = false;      ///< A leaf or a module's buffer has been on it.
    std::atomic<bool> is_trained = false;         ///< The last `set_requires_grad` on it made a leaf.
    bool is_divided = false;                      ///< Views of it have become parameters, and it is none itself.
    std::atomic<bool> was_detached = false;       ///< More than one family of tensors has been on it.
    bool is_superseded = false;                   ///< Its tensor has moved to other storage, in another dtype.
    std::atomic<std::uint16_t> open_views = 0;    ///< Views that can read the host's bytes at any time, unseen.
    std::atomic<Residency> residency = Residency::Host;
    std::atomic<bool> is_exposed = false;  ///< A caller has got a pointer to write through, and may keep it.
    bool is_mapped = false;                ///< Its block is from `allocate_mapped`.
    std::atomic<std::uint32_t> kernel_writes = 0;  ///< By kernels, whose outputs may keep their version.
    std::atomic<std::int32_t> programs = 0;        ///< Those of `references` that Programs hold.
    std::byte* data = nullptr;
    std::size_t bytes = 0;
    DeviceCopy* device_copy = nullptr;            ///< Owned.
    std::function<void()>* on_release = nullptr;  ///< Owned. Tells the caller that the bytes are no longer needed.

    /// Call it before the host touches `data`.
    void use_on_host(bool writes) {
        if (residency.load(std::memory_order_acquire) != Residency::Host) [[unlikely]] {
            bring_to_host(writes);
        }
    }
    /// Whether others reach `data` without asking, so that a GPU must fetch and return the values each time.
    bool stays_on_host() const { return borrowed || open_views.load(std::memory_order_relaxed) > 0; }

    /// Whether the bytes can change while `version` and `kernel_writes` stay.
    bool changes_unseen() const { return borrowed || is_exposed.load(std::memory_order_relaxed); }

    static Storage* allocate(std::size_t bytes);
    static Storage* borrow(void* data, std::size_t bytes, std::function<void()> on_release);
    void release() noexcept;

private:
    void bring_to_host(bool writes);
};

}  // namespace tilegrad::detail
