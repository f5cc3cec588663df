#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

namespace tilegrad::detail {

/// Memory that is handed out in order and taken back from the end. What it holds never moves.
class Arena {
public:
    /// Room for `bytes`, aligned for any type.
    void* allocate(std::size_t bytes) {
        bytes = aligned(bytes);
        if (bytes > left_) [[unlikely]] {
            open_chunk(bytes);
        }
        left_ -= bytes;
        next_ += bytes;
        return next_ - bytes;
    }

    /// Takes back whatever was handed out after the `bytes` at `last`.
    void rewind_to(void* last, std::size_t bytes) noexcept {
        auto* const place = static_cast<std::byte*>(last);
        const auto holds_place = [&](const Chunk& chunk) {
            return !std::less()(place, chunk.data.get()) && std::less()(place, chunk.data.get() + chunk.bytes);
        };
        while (!holds_place(chunks_[used_chunks_ - 1])) close_chunk();
        const Chunk& chunk = chunks_[used_chunks_ - 1];
        next_ = place + aligned(bytes);
        left_ = chunk.data.get() + chunk.bytes - next_;
    }

    /// Starts again from the first chunk.
    void rewind() noexcept {
        while (used_chunks_ > 0) close_chunk();
        if (chunks_.size() > most_kept_chunks) chunks_.erase(chunks_.begin() + most_kept_chunks, chunks_.end());
        left_ = 0;
    }

private:
    static constexpr std::size_t chunk_bytes = 65536;
    static constexpr std::size_t most_kept_chunks = 128;

    static constexpr std::size_t aligned(std::size_t bytes) {
        return (bytes + alignof(std::max_align_t) - 1) & ~(alignof(std::max_align_t) - 1);
    }

    /// Frees the last chunk in use, if an ordinary step would not need it.
    void close_chunk() noexcept {
        Chunk& chunk = chunks_[--used_chunks_];
        if (chunk.bytes > chunk_bytes || used_chunks_ >= most_kept_chunks) chunk = {};
    }

    [[gnu::noinline]] void open_chunk(std::size_t least_bytes) {
        if (used_chunks_ == chunks_.size()) chunks_.emplace_back();
        Chunk& chunk = chunks_[used_chunks_];
        if (const std::size_t bytes = std::max(least_bytes, chunk_bytes); chunk.bytes < bytes) {
            chunk = {std::make_unique_for_overwrite<std::byte[]>(bytes), bytes};
        }
        ++used_chunks_;
        next_ = chunk.data.get();
        left_ = chunk.bytes;
    }

    struct Chunk {
        std::unique_ptr<std::byte[]> data;
        std::size_t bytes = 0;
    };
    std::vector<Chunk> chunks_;
    std::size_t used_chunks_ = 0;
    std::byte* next_ = nullptr;
    std::size_t left_ = 0;
};

}  // namespace tilegrad::detail
