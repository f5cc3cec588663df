// Small things that many families of ops need.
#pragma once

#include <string_view>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

/// The dtype of an op on `x` and a plain number, which widens `x` only to another kind.
DType dtype_with(const Tensor& x, Number number);
/// `number` as a 0-D tensor to combine with `x`, in the dtype that the two are computed in.
Tensor operand_for(const Tensor& x, Number number);

/// `x` in the dtype that fractions of it are computed in: float32 or float64. Tapes record it.
Tensor widened(const Tensor& x);

/// Whether `x` is a tracked 16-bit float. A rule that reads its op's output then needs the op run on `widened(x)`,
/// since a loss scale magnifies what rounding takes from the output.
bool is_tracked_half(const Tensor& x);

/// `x` itself if it has the dtype and its axes lie in `order` without gaps, else a copy that does.
Tensor dense_in(const Tensor& x, const Ints& order, DType dtype);
/// The elements of a tensor without gaps as one axis, as they lie in memory.
Tensor flat_view(const Tensor& dense);
/// A view with another axis of length 1, which becomes `axis`.
Tensor with_axis(const Tensor& x, int axis);
/// A view without `axis`, which has length 1.
Tensor without_axis(const Tensor& x, int axis);

/// The batch of the matrices in the last two axes of `x`.
inline Shape leading_axes(const Tensor& x) { return {x.shape().begin(), x.shape().end() - 2}; }
/// `axes` in [0, rank) and ascending. No axes means all.
Ints reduced_axes(std::string_view op, const Ints& axes, int rank);
/// `shape` with `axes`, which come from `reduced_axes`, dropped or of length 1.
Shape reduced_shape(const Shape& shape, const Ints& axes, bool keep_axes);

/// Fails in the name of `op` unless the Bool `condition` holds everywhere. A kernel checks it, so replays do too.
/// Both texts must live for ever.
void require_everywhere(const Tensor& condition, std::string_view op, std::string_view message);
/// Fails inside a Program, whose shapes are fixed, unless the host may read `x`. `cure` says what to write instead.
void require_readable(std::string_view op, const Tensor& x, std::string_view cure);
/// Fails in the name of `op` if one of `axes`, along which it picks an element, is empty.
void require_candidates(std::string_view op, const Tensor& x, const Ints& axes);
/// Fails in the name of `op` unless `x` holds integers. `role` is "index", "target" and so on.
void require_integers(std::string_view op, std::string_view role, const Tensor& x);

/// For an op's samples: standard normal values in float64.
Tensor sample_values(const Shape& shape);
/// For an op's samples: uniform values in float64.
Tensor sample_between(double low, double high, const Shape& shape);

}  // namespace tilegrad::detail
