#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <vector>

namespace tilegrad::detail {

/// Memory that is handed out in order and taken back all at once. What it holds never moves.
class Arena {
public:
    /// Room for `bytes`, aligned for any type.
    void* allocate(std::size_t bytes) {
        bytes = (bytes + alignof(std::max_align_t) - 1) & ~(alignof(std::max_align_t) - 1);
        if (bytes > left_) [[unlikely]] {
            open_chunk(bytes);
        }
        left_ -= bytes;
        next_ += bytes;
        return next_ - bytes;
    }

    /// Starts again from the first chunk, and frees what an ordinary step would not need.
    void rewind() noexcept {
        if (chunks_.size() > most_kept_chunks) chunks_.erase(chunks_.begin() + most_kept_chunks, chunks_.end());
        used_chunks_ = 0;
        left_ = 0;
    }

private:
    static constexpr std::size_t chunk_bytes = 65536;
    static constexpr std::size_t most_kept_chunks = 128;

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
