// What a kernel is given. Plain data only, since kernels are compiled once per instruction set.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "tilegrad/framework/dtype.hpp"

namespace tilegrad {

/// The positions from `begin` up to, and without, `end`.
struct Range {
    std::int64_t begin = 0;  ///< The first position.
    std::int64_t end = 0;    ///< One past the last.

    /// The number of positions.
    constexpr std::int64_t size() const { return end - begin; }
};

namespace detail {

/// Ends a checked block that asked for `index` of the view with this `origin`.
[[noreturn, gnu::cold]] void fail_outside_box(const std::int64_t* origin,
                                              std::initializer_list<std::int64_t> index);

}  // namespace detail

/// The box of one operand that a block may touch: in the tensor itself, or in a tile's copy of it.
///
/// A copy keeps the order of the axes in memory and closes the gaps, so take the strides from here.
struct View {
    std::byte* bytes = nullptr;    ///< The box's first element. Null for an operand that is an empty handle.
    DType dtype = DType::Float32;  ///< The operand's.
    int rank = 0;                  ///< The number of values in `origin`, `shape` and `strides`.
    const std::int64_t* origin = nullptr;   ///< Where the box starts in its tensor.
    const std::int64_t* shape = nullptr;    ///< The lengths of the box.
    const std::int64_t* strides = nullptr;  ///< In elements.
    bool checked = false;                   ///< Whether a check is running the block.

    /// The box's first element.
    template <class T>
    T* data() const {
        return reinterpret_cast<T*>(bytes);
    }

    /// The element at `index`, which counts from the start of the tensor, not of the box.
    /// Under a check, an index outside the box fails, unless NDEBUG is defined.
    template <class T, class... Index>
    [[gnu::always_inline]] T& at(Index... index) const {
        std::int64_t offset = 0;
        [[maybe_unused]] int axis = 0;
        ((offset += (index - origin[axis]) * strides[axis], ++axis), ...);
#ifndef NDEBUG  // Even a branch that is never taken keeps a kernel's loop from being vectorized.
        if (checked) [[unlikely]] {
            axis = -1;
            if (((++axis, static_cast<std::uint64_t>(index - origin[axis]) >= std::uint64_t(shape[axis])) || ...)) {
                detail::fail_outside_box(origin, {static_cast<std::int64_t>(index)...});
            }
        }
#endif
        return data<T>()[offset];
    }
};

/// One piece of a kernel's iteration space.
struct Block {
    const Range* ranges = nullptr;  ///< The piece: one range per axis of the space.
    const View* views = nullptr;    ///< One per operand, in the order declared.
    std::byte* scratch = nullptr;   ///< The bytes that `Work::scratch` asked for, aligned to 64.
    bool first = true;              ///< False if an earlier stage of a sum wrote the outputs: add to them.
};

}  // namespace tilegrad
