// Reductions other than sums and means. Reduced axes stay with length 1 if `keep_axes`, and no axes means all.
#pragma once

#include <concepts>
#include <optional>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// Elements picked along an axis, and their int64 positions on it.
struct ValuesAndIndices {
    Tensor values;   ///< The elements.
    Tensor indices;  ///< Their positions, in the shape of `values`.
};

/// The largest element, or NaN if there is one. Ties share the gradient evenly.
Tensor max(const Tensor& x);
/// The largest elements along `axis`, and where they are. The first of a tie wins, and gets the gradient.
ValuesAndIndices max(const Tensor& x, std::int64_t axis, bool keep_axis = false);
/// The largest elements over `axes`. Ties share the gradient evenly.
Tensor amax(const Tensor& x, const Ints& axes, bool keep_axes = false);
/// The row-major position of the first largest element.
Tensor argmax(const Tensor& x);
/// The positions along `axis` of the first largest elements.
Tensor argmax(const Tensor& x, std::int64_t axis, bool keep_axis = false);

/// As `max`, for the smallest.
Tensor min(const Tensor& x);
ValuesAndIndices min(const Tensor& x, std::int64_t axis, bool keep_axis = false);
/// As `amax`, for the smallest.
Tensor amin(const Tensor& x, const Ints& axes, bool keep_axes = false);
/// As `argmax`, for the smallest.
Tensor argmin(const Tensor& x);
Tensor argmin(const Tensor& x, std::int64_t axis, bool keep_axis = false);

/// Whether any element over `axes` is not zero.
Tensor any(const Tensor& x, const Ints& axes = {}, bool keep_axes = false);
/// Whether every element over `axes` is not zero.
Tensor all(const Tensor& x, const Ints& axes = {}, bool keep_axes = false);

/// How `var` and `stddev` reduce.
struct VarianceOptions {
    double correction = 1;   ///< Taken off the count before dividing: 1 is unbiased, 0 the mean square.
    bool keep_axes = false;  ///< Reduced axes stay, with length 1.
};
/// The variance over `axes`.
Tensor var(const Tensor& x, const Ints& axes = {}, const VarianceOptions& options = {});
/// The standard deviation over `axes`: PyTorch's `std`.
Tensor stddev(const Tensor& x, const Ints& axes = {}, const VarianceOptions& options = {});
/// The `p`-norm over `axes`, for a positive or infinite `p`. Its gradient at 0 is 0.
Tensor norm(const Tensor& x, double p = 2, const Ints& axes = {}, bool keep_axes = false);
/// @cond
// Only here so that the compiler warns of `norm(x, {1})`, which looks like `sum(x, {1})`.
template <std::integral P>
[[deprecated("the second argument of norm is p, not the axes: write norm(x, 2, {axis}), or p without braces")]]
Tensor norm(const Tensor& x, const P (&p)[1]) {
    return norm(x, static_cast<double>(p[0]));
}
/// @endcond

/// The product over `axes`. Integers and bools give int64.
Tensor prod(const Tensor& x, const Ints& axes = {}, bool keep_axes = false);
/// The running sum along `axis`. Integers and bools give int64.
Tensor cumsum(const Tensor& x, std::int64_t axis);
/// The running product along `axis`. Integers and bools give int64.
Tensor cumprod(const Tensor& x, std::int64_t axis);
/// log(cumsum(exp(x))) along `axis`, without overflow.
Tensor logcumsumexp(const Tensor& x, std::int64_t axis);

/// Sorts along `axis`. Equal elements keep their order, and NaN counts as the largest.
ValuesAndIndices sort(const Tensor& x, std::int64_t axis = -1, bool descending = false);
/// The first `k` of `sort`: the largest elements unless `largest` is off.
ValuesAndIndices topk(const Tensor& x, std::int64_t k, std::int64_t axis = -1, bool largest = true);

/// The middle element, or the lower of the two middle ones, or NaN if there is one. Ties share the gradient evenly.
Tensor median(const Tensor& x);
/// The medians along `axis`, and where they are. Of a tie, the one that a stable sort puts in the middle wins.
ValuesAndIndices median(const Tensor& x, std::int64_t axis, bool keep_axis = false);

/// What `quantile` gives between two elements. `Nearest` takes the even position of two that are as near.
enum class QuantileInterpolation { Linear, Lower, Higher, Nearest, Midpoint };
/// The value at the share `q`, from 0 to 1, of the sorted `axis`, or of all elements; NaN if there is one. A vector
/// `q` adds a first axis.
Tensor quantile(const Tensor& x, const Tensor& q, std::optional<std::int64_t> axis = std::nullopt,
                bool keep_axis = false, QuantileInterpolation interpolation = QuantileInterpolation::Linear);
Tensor quantile(const Tensor& x, double q, std::optional<std::int64_t> axis = std::nullopt, bool keep_axis = false,
                QuantileInterpolation interpolation = QuantileInterpolation::Linear);

}  // namespace tilegrad
