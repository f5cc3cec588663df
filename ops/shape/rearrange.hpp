// Ops that join, cut, repeat or move elements. Negative axes count from the end.
#pragma once

#include <optional>

#include "tilegrad/framework/tensor.hpp"
#include "tilegrad/ops/shape/concat.hpp"

namespace tilegrad {

/// Joins tensors of one shape along a new axis, which becomes `axis` of the result.
Tensor stack(const Tensors& parts, std::int64_t axis = 0);
/// `stack(a, b, c)` or `stack(a, b, c, axis)`, which C++ finds without a namespace.
template <class... Rest>
Tensor stack(const Tensor& first, const Tensor& second, const Rest&... rest) {
    const detail::Parts parts(first, second, rest...);
    return stack(parts.tensors, parts.axis);
}
/// The view at each position of `axis`: the inverse of `stack`.
Tensors unbind(const Tensor& x, std::int64_t axis = 0);

/// Views of `length` positions of `axis` each. The last may be shorter.
Tensors split(const Tensor& x, std::int64_t length, std::int64_t axis = 0);
/// Views with these `lengths`, which add up to that of `axis`.
Tensors split(const Tensor& x, const Ints& lengths, std::int64_t axis = 0);
/// `split` into pieces of ceil(length / count), of which there may be fewer than `count`.
Tensors chunk(const Tensor& x, std::int64_t count, std::int64_t axis = 0);

/// What `pad` puts beyond the ends of [a b c].
enum class PadMode {
    Constant,   ///< v v [a b c] v v
    Reflect,    ///< c b [a b c] b a
    Replicate,  ///< a a [a b c] c c
    Circular,   ///< b c [a b c] a b
};
/// Pads the last axes. As in PyTorch, `padding` starts at the last axis: {left, right, top, bottom, ...}.
/// A negative amount crops.
Tensor pad(const Tensor& x, const Ints& padding, PadMode mode = PadMode::Constant, Number value = 0);

/// Reverses the order along `axes`.
Tensor flip(const Tensor& x, const Ints& axes);
/// Moves elements `shifts[i]` positions along `axes[i]`. Those that leave one end come back at the other.
Tensor roll(const Tensor& x, const Ints& shifts, const Ints& axes);
/// `counts[i]` copies of the whole of `x` along each of the last axes: PyTorch's `tile` and `repeat`.
Tensor tile(const Tensor& x, const Ints& counts);
/// Each position of `axis`, `count` times in a row.
Tensor repeat_interleave(const Tensor& x, std::int64_t count, std::int64_t axis);
/// Each element of `x`, `count` times in a row, as a vector.
Tensor repeat_interleave(const Tensor& x, std::int64_t count);
/// Position i of `axis`, or without one element i, `counts[i]` times in a row. The host reads the total, which a
/// Program refuses, unless it is given as `output_size`.
Tensor repeat_interleave(const Tensor& x, const Tensor& counts, std::optional<std::int64_t> axis = std::nullopt,
                         std::optional<std::int64_t> output_size = std::nullopt);

/// Zeroes the last two axes above the main diagonal, or above the one `diagonal` places to its right.
Tensor tril(const Tensor& x, std::int64_t diagonal = 0);
/// Zeroes the last two axes below the main diagonal, or below the one `diagonal` places to its right.
Tensor triu(const Tensor& x, std::int64_t diagonal = 0);
/// The identity matrix.
Tensor eye(std::int64_t size, DType dtype = DType::Float32);

}  // namespace tilegrad
