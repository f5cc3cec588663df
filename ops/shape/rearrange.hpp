// Ops that join, cut, repeat or move elements. Negative axes count from the end.
#pragma once

#include <optional>

#include "tilegrad/framework/tensor.hpp"
#include "tilegrad/ops/shape/concat.hpp"

namespace tilegrad {

/// Joins tensors of one shape along a new axis, which becomes `axis` of the result.
Tensor stack(const Tensors& parts, std::int64_t axis = 0);
/// Stacks separate arguments, as in `stack(a, b, c)` or `stack(a, b, c, axis)`. This form needs no namespace
/// prefix.
template <class... Rest>
Tensor stack(const Tensor& first, const Tensor& second, const Rest&... rest) {
    const detail::Parts parts(first, second, rest...);
    return stack(parts.tensors, parts.axis);
}
/// Splits `x` into one view per index of `axis`, without that axis: the inverse of `stack`.
Tensors unbind(const Tensor& x, std::int64_t axis = 0);

/// Splits `x` along `axis` into views of `length` each. The last may be shorter.
Tensors split(const Tensor& x, std::int64_t length, std::int64_t axis = 0);
/// Splits `x` along `axis` into views of the given `lengths`, which must add up to the axis's length.
Tensors split(const Tensor& x, const Ints& lengths, std::int64_t axis = 0);
/// Splits `x` along `axis` into views of ceil(length / count) each. As in PyTorch, there may be fewer than `count`.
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
/// Shifts the elements by `shifts[i]` positions along `axes[i]`, wrapping around at the ends.
Tensor roll(const Tensor& x, const Ints& shifts, const Ints& axes);
/// Repeats the whole of `x` `counts[i]` times along each of the last axes: PyTorch's `tile` and `repeat`.
Tensor tile(const Tensor& x, const Ints& counts);
/// Repeats each slice along `axis` `count` times in a row.
Tensor repeat_interleave(const Tensor& x, std::int64_t count, std::int64_t axis);
/// Flattens `x`, and repeats each element `count` times in a row.
Tensor repeat_interleave(const Tensor& x, std::int64_t count);
/// Repeats slice i along `axis` `counts[i]` times in a row. Without `axis`, `x` is flattened first. In a compiled
/// function, give the sum of the counts as `output_size`, since it would otherwise have to be read on the host.
Tensor repeat_interleave(const Tensor& x, const Tensor& counts, std::optional<std::int64_t> axis = std::nullopt,
                         std::optional<std::int64_t> output_size = std::nullopt);

/// The lower triangle of the matrices in the last two axes, with zeros elsewhere. `diagonal` is the highest
/// diagonal that is kept: 0 is the main one, and 1 the one above it.
Tensor tril(const Tensor& x, std::int64_t diagonal = 0);
/// The upper triangle of the matrices in the last two axes, with zeros elsewhere. `diagonal` is the lowest diagonal
/// that is kept: 0 is the main one, and 1 the one above it.
Tensor triu(const Tensor& x, std::int64_t diagonal = 0);
/// The identity matrix.
Tensor eye(std::int64_t size, DType dtype = DType::Float32);

}  // namespace tilegrad
