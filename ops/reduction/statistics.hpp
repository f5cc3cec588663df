// Reductions other than sums and means. An empty list of axes means all axes. With `keep_axes`
// (PyTorch's `keepdim`), the reduced axes are kept with length 1.
#pragma once

#include <concepts>
#include <optional>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// Values selected along an axis, and their int64 indices on that axis.
struct ValuesAndIndices {
    Tensor values;   ///< The selected values.
    Tensor indices;  ///< Their indices, in the shape of `values`.
};

/// The largest element, or NaN if `x` contains one. Ties share the gradient evenly.
Tensor max(const Tensor& x);
/// The largest elements along `axis`, and their indices. In a tie, the first is returned and gets the gradient.
ValuesAndIndices max(const Tensor& x, std::int64_t axis, bool keep_axis = false);
/// The largest elements over `axes`. Ties share the gradient evenly.
Tensor amax(const Tensor& x, const Ints& axes, bool keep_axes = false);
/// The index of the first largest element in the flattened tensor.
Tensor argmax(const Tensor& x);
/// The index along `axis` of the first largest element.
Tensor argmax(const Tensor& x, std::int64_t axis, bool keep_axis = false);

/// The smallest element, or the smallest elements along `axis` with their indices. NaN and ties are handled as in
/// `max`.
Tensor min(const Tensor& x);
ValuesAndIndices min(const Tensor& x, std::int64_t axis, bool keep_axis = false);
/// The smallest elements over `axes`. Ties share the gradient evenly.
Tensor amin(const Tensor& x, const Ints& axes, bool keep_axes = false);
/// The index of the first smallest element, in the flattened tensor or along `axis`.
Tensor argmin(const Tensor& x);
Tensor argmin(const Tensor& x, std::int64_t axis, bool keep_axis = false);

/// Whether any element over `axes` is nonzero.
Tensor any(const Tensor& x, const Ints& axes = {}, bool keep_axes = false);
/// Whether every element over `axes` is nonzero.
Tensor all(const Tensor& x, const Ints& axes = {}, bool keep_axes = false);

/// Options for `var` and `stddev`.
struct VarianceOptions {
    /// The divisor is the count minus this: 1 gives the sample variance, 0 the population's.
    double correction = 1;
    bool keep_axes = false;  ///< Keeps the reduced axes, with length 1.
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

/// Sorts along `axis`. The sort is stable, and NaN counts as the largest value.
ValuesAndIndices sort(const Tensor& x, std::int64_t axis = -1, bool descending = false);
/// The `k` largest elements along `axis` in sorted order, or the smallest if `largest` is false.
ValuesAndIndices topk(const Tensor& x, std::int64_t k, std::int64_t axis = -1, bool largest = true);

/// The median of all elements, or NaN if `x` contains one. For an even count it is the lower of the two middle
/// values. Ties share the gradient evenly.
Tensor median(const Tensor& x);
/// The medians along `axis`, and their indices. In a tie, the index is that of the element that a stable sort puts
/// in the middle.
ValuesAndIndices median(const Tensor& x, std::int64_t axis, bool keep_axis = false);

/// What `quantile` returns when `q` falls between two elements. Exactly halfway, `Nearest` takes the even index.
enum class QuantileInterpolation { Linear, Lower, Higher, Nearest, Midpoint };
/// The `q`-th quantile, for `q` from 0 to 1, along `axis` or of all elements. It is NaN if the values contain one.
/// If `q` is a vector, the result has an extra first axis.
Tensor quantile(const Tensor& x, const Tensor& q, std::optional<std::int64_t> axis = std::nullopt,
                bool keep_axis = false, QuantileInterpolation interpolation = QuantileInterpolation::Linear);
Tensor quantile(const Tensor& x, double q, std::optional<std::int64_t> axis = std::nullopt, bool keep_axis = false,
                QuantileInterpolation interpolation = QuantileInterpolation::Linear);

}  // namespace tilegrad
