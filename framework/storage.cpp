#include "tilegrad/framework/storage.hpp"

#include <memory>
#include <new>
#include <utility>

#include "tilegrad/framework/device/residency.hpp"
#include "tilegrad/framework/memory.hpp"
#include "tilegrad/framework/record/trace.hpp"
#include "tilegrad/framework/shape.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

// The header and the bytes share one block.
constexpr std::size_t header_bytes = round_up(sizeof(Storage), memory_alignment);
static_assert(header_bytes == memory_alignment, "a second cache line slows tiny ops");

/// A trace never touches most of its tensors. From this size on, they take addresses but no memory.
constexpr std::size_t least_mapped_bytes = 256 << 10;

Storage* new_storage(std::size_t bytes) {
    const bool is_mapped = bytes >= least_mapped_bytes && active_trace != nullptr;
    std::byte* block = is_mapped ? allocate_mapped(header_bytes + bytes) : allocate(header_bytes + bytes);
    auto* storage = new (block) Storage;
    storage->is_mapped = is_mapped;
    storage->data = block + header_bytes;
    storage->bytes = bytes;
    return storage;
}

}  // namespace

Storage* Storage::allocate(std::size_t bytes) {
    Storage* storage = new_storage(bytes);
    if (has_opened_gpu()) storage->residency.store(Residency::Blank, std::memory_order_relaxed);
    if (on_new_storage != nullptr) [[unlikely]]
        on_new_storage(*storage);
    if (active_trace != nullptr) [[unlikely]] {
        try {
            active_trace->note_new_storage(*storage);
        } catch (...) {
            storage->release();
            throw;
        }
    }
    return storage;
}

Storage* Storage::borrow(void* data, std::size_t bytes, std::function<void()> on_release) {
    auto callback = on_release ? std::make_unique<std::function<void()>>(std::move(on_release)) : nullptr;
    Storage* storage = new_storage(0);
    storage->borrowed = true;
    storage->data = static_cast<std::byte*>(data);
    storage->bytes = bytes;
    storage->on_release = callback.release();
    return storage;
}

void Storage::release() noexcept {
    if (!references.release()) return;
    if (on_release != nullptr) (*std::unique_ptr<std::function<void()>>(on_release))();
    delete device_copy;
    const std::size_t block_bytes = header_bytes + (borrowed ? 0 : bytes);
    const bool was_mapped = is_mapped;
    this->~Storage();
    auto* block = reinterpret_cast<std::byte*>(this);
    was_mapped ? deallocate_mapped(block, block_bytes) : deallocate(block, block_bytes);
}

}  // namespace tilegrad::detail
