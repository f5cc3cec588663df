#include "tilegrad/ops/reduction/statistics.hpp"

#include <algorithm>
#include <cmath>

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/common/composed.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/elementwise/strong_zeros.hpp"
#include "tilegrad/ops/reduction/moments.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"
#include "tilegrad/ops/shape/concat.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail {
namespace {

/// A power of values that are not negative. Where they are 0, it and its gradient are 0.
Tensor power(const Tensor& x, double exponent) {
    const Tensor vanishes = x == 0;
    return where(vanishes, 0, pow(where(vanishes, 1, x), exponent));
}

/// The norm for a p other than 1, 2 and infinity, whose axes stay. Magnitudes are taken as shares of the largest,
/// so that their powers stay in range.
struct PowerNorm {
    static constexpr std::string_view name = "norm";
    static constexpr Saves saves = save::inputs;
    Ints axes;
    double p;

    Tensor forward(const Tensor& x) const {
        const Tensor largest = largest_magnitude(x, axes);
        const Tensor total = sum(pow(abs(x) / largest, p), axes, true).to(DType::Float64);
        return (pow(total, 1 / p) * largest).to(x.dtype());
    }
    void backward(BackwardStep& step) const {
        const Tensor shares = abs(step.input()) / largest_magnitude(step.input(), axes);
        const Tensor slopes = power(shares, p - 1);
        const Tensor factor = weighted(step.dy(), power(sum(slopes * shares, axes, true), 1 / p - 1));
        step.give(0, weighted(factor, slopes * sign(step.input())));
    }
    Attributes attributes() const { return {{"axes", axes}, {"p", p}}; }
    static Samples samples() {
        return {{[](const Tensors& x) { return norm(x[0], 3, {0, 2}); }, {sample_values({2, 3, 4})}}};
    }
};

double variance_divisor(const Tensor& x, const Ints& axes, const VarianceOptions& options) {
    return std::max(reduced_count(x, axes) - options.correction, 0.0);
}

/// `kept`, which has the `axes` of `x` with length 1, as the result of reducing `x`.
Tensor as_reduction(const Tensor& kept, const Tensor& x, const Ints& axes, bool keep_axes) {
    const Tensor shaped = keep_axes ? kept : reshape(kept, reduced_shape(x.shape(), axes, false));
    return shaped.to(floating_dtype(x.dtype()));
}

struct Variance {
    static constexpr std::string_view name = "var";
    static constexpr Saves saves = save::inputs;
    Ints axes;
    VarianceOptions options;

    Tensor forward(const Tensor& x) const {
        const double factor = headroom(reduced_count(x, axes), 2);
        const Tensor squares = wide_sum_of_squares(name, centered(widened(x), axes, factor), axes);
        return as_reduction(squares / (variance_divisor(x, axes, options) * factor * factor), x, axes,
                            options.keep_axes);
    }
    void backward(BackwardStep& step) const {
        const Tensor& x = step.input();
        const Tensor dy = reshape(widened(step.dy()), reduced_shape(x.shape(), axes, true));
        step.give(0, weighted(dy * (4 / variance_divisor(x, axes, options)), centered(widened(x), axes, 0.5)));
    }
    Attributes attributes() const {
        return {{"axes", axes}, {"correction", options.correction}, {"keep_axes", options.keep_axes ? 1 : 0}};
    }
    static Samples samples() {
        return {{[](const Tensors& x) { return var(x[0], {0, 2}); }, {sample_values({2, 3, 4})}}};
    }
};

/// Multiplies the halves of `axis` until one position is left. Nothing is divided, so zeros get right gradients.
Tensor product_along(Tensor x, std::int64_t axis) {
    while (x.size(axis) != 1) {
        if (x.size(axis) % 2 == 1 || x.size(axis) == 0) {
            x = concat({x, ones(reduced_shape(x.shape(), {axis}, true), x.dtype())}, axis);
        } else {
            const Tensors halves = chunk(x, 2, axis);
            x = halves[0] * halves[1];
        }
    }
    return x;
}

}  // namespace

TILEGRAD_REGISTER_OPS(statistics, PowerNorm, Variance);

}  // namespace tilegrad::detail

namespace tilegrad {

using detail::reduced_axes;

Tensor any(const Tensor& x, const Ints& axes, bool keep_axes) {
    return sum(x != 0, reduced_axes("any", axes, x.rank()), keep_axes) != 0;
}

Tensor all(const Tensor& x, const Ints& axes, bool keep_axes) {
    return sum(x == 0, reduced_axes("all", axes, x.rank()), keep_axes) == 0;
}

Tensor var(const Tensor& x, const Ints& axes, const VarianceOptions& options) {
    return run_op(detail::Variance{reduced_axes("var", axes, x.rank()), options}, x);
}

Tensor stddev(const Tensor& x, const Ints& axes, const VarianceOptions& options) {
    const Ints over = reduced_axes("stddev", axes, x.rank());
    const Tensor halves = detail::centered(detail::widened(x), over, 0.5);
    return detail::as_reduction(
        detail::root_sum_square(halves, over, 4 / detail::variance_divisor(x, over, options)), x, over,
        options.keep_axes);
}

Tensor norm(const Tensor& x, double p, const Ints& axes, bool keep_axes) {
    detail::require(p > 0, "norm", "p is {}, but must be positive", p);
    const Ints over = reduced_axes("norm", axes, x.rank());
    const Tensor wide = detail::widened(x);
    const DType dtype = detail::floating_dtype(x.dtype());
    if (std::isinf(p)) return amax(abs(wide), over, keep_axes).to(dtype);
    if (p == 1) return sum(abs(wide), over, keep_axes).to(dtype);
    return detail::as_reduction(
        p == 2 ? detail::root_sum_square(wide, over) : run_op(detail::PowerNorm{over, p}, wide), x, over,
        keep_axes);
}

Tensor prod(const Tensor& x, const Ints& axes, bool keep_axes) {
    const Ints over = reduced_axes("prod", axes, x.rank());
    // Partial products soon leave the range of float32.
    Tensor product = x.to(is_floating(x.dtype()) ? DType::Float64 : DType::Int64);
    for (const std::int64_t axis : over) {
        product = detail::exported_as("prod", {{"axis", axis}}, {product}, [axis](const Tensors& factors) {
            return Tensors{detail::product_along(factors[0], axis)};
        })[0];
    }
    product = reshape(product, detail::reduced_shape(x.shape(), over, keep_axes));
    return is_floating(x.dtype()) ? product.to(x.dtype()) : product;
}

}  // namespace tilegrad
