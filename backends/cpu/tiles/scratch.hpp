#pragma once

#include <span>
#include <utility>

#include "tilegrad/framework/memory.hpp"
#include "tilegrad/framework/shape.hpp"

namespace tilegrad::detail {

/// Hands out the parts of a block's scratch. Without memory it only adds up their sizes.
class Scratch {
public:
    explicit Scratch(std::byte* memory = nullptr) : memory_(memory) {}

    template <class T>
    std::span<T> take(std::int64_t count) {
        const std::size_t start = std::exchange(bytes_, bytes_ + round_up(count * sizeof(T), memory_alignment));
        return memory_ == nullptr ? std::span<T>() : std::span(reinterpret_cast<T*>(memory_ + start), count);
    }
    std::size_t bytes() const { return bytes_; }

private:
    std::byte* memory_;
    std::size_t bytes_ = 0;
};

}  // namespace tilegrad::detail
