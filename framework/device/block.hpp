// The arguments that a kernel receives. They are plain data, because kernels are compiled once per instruction set.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "tilegrad/framework/dtype.hpp"

namespace tilegrad {

/// The half-open range of indices [begin, end).
struct Range {
    std::int64_t begin = 0;  ///< The first index.
    std::int64_t end = 0;    ///< One past the last index.

    /// The number of indices.
    constexpr std::int64_t size() const { return end - begin; }
};

namespace detail {

/// Reports that a block under a check accessed `index`, which is outside the view with this `origin`.
[[noreturn, gnu::cold]] void fail_outside_box(const std::int64_t* origin,
                                              std::initializer_list<std::int64_t> index);

}  // namespace detail

/// A kernel's access to one operand. It covers the operand's box: the rectangular region that the current block may
/// read or write.
///
/// On an isolated device, the view points to a copy of the box in tile memory. The copy has the same axis order but
/// no gaps, so always use the view's strides and not the tensor's.
struct View {
    std::byte* bytes = nullptr;            ///< The box's first element. Null if the operand is an undefined tensor.
    DType dtype = DType::Float32;          ///< The operand's dtype.
    int rank = 0;                          ///< The number of values in `origin`, `shape` and `strides`.
    const std::int64_t* origin = nullptr;  ///< The index in the tensor at which the box starts.
    const std::int64_t* shape = nullptr;   ///< The box's length along each axis.
    const std::int64_t* strides = nullptr;  ///< The strides, in elements.
    bool checked = false;                   ///< True while a checker such as `check_grad` runs the block.

    /// A typed pointer to the box's first element.
    template <class T>
    T* data() const {
        return reinterpret_cast<T*>(bytes);
    }

    /// The element at `index`, counted from the start of the tensor and not of the box. While a checker runs the
    /// block, an index outside the box is an error, unless NDEBUG is defined.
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

/// The part of a kernel's iteration space that one call of the kernel computes.
struct Block {
    const Range* ranges = nullptr;  ///< The indices to compute: one range per axis of `Work::space`.
    const View* views = nullptr;    ///< One view per operand, in the order of `Work::operands`.
    /// Temporary memory of the size that `Work::scratch` asked for, aligned to 64 bytes.
    std::byte* scratch = nullptr;
    /// If true, the kernel must overwrite its outputs. If false, an earlier block along a summed axis has written
    /// them, and the kernel must add to them.
    bool first = true;
};

}  // namespace tilegrad
