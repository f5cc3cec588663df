#include "tilegrad/ops/reduction/softmax.hpp"

#include <limits>

#include "tilegrad/autograd/autocast.hpp"
#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/ops/common/folding.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/elementwise/strong_zeros.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"
#include "tilegrad/ops/reduction/statistics.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// The largest over `axes`, to take off before an exponential. It is 0 where that would give inf - inf.
Tensor finite_peak(const Tensor& x, const Ints& axes) {
    const Tensor peak = amax(x, axes, true);
    return where(isinf(peak), 0, peak);
}

template <bool Logarithmic>
struct Softmax {
    static constexpr std::string_view name = Logarithmic ? "log_softmax" : "softmax";
    static constexpr Saves saves = save::outputs;
    int axis;
    bool zero_if_masked = false;

    Tensor forward(const Tensor& x) const {
        const DType dtype = floating_dtype(x.dtype());
        if (x.numel() > 0 && !lines_fit(x, axis)) return converted(in_passes(widened(x)), dtype);
        const Folding folding(x, axis);
        const Tensor y = folding.allocate(name, x.shape(), compute_dtype(dtype));
        submit(name,
               Lines{.kind = Logarithmic ? Lines::Kind::LogSoftmax : Lines::Kind::Softmax,
                     .zero_if_masked = zero_if_masked},
               {folding.fold(x, y.dtype())}, {folding.fold(y)});
        return converted(y, dtype);
    }

    Tensor in_passes(const Tensor& x) const {
        const Tensor shifted = x - (zero_if_masked ? finite_peak(x, {axis}) : amax(x, {axis}, true));
        const Tensor grown = exp(shifted);
        const Tensor total = sum(grown, {axis}, true);
        if (Logarithmic) return shifted - log(total);
        return zero_if_masked ? where(x == -infinity, 0, grown / total) : grown / total;
    }

    void backward(BackwardStep& step) const {
        const Tensor y = widened(step.output());
        const Tensor dy = widened(step.dy());
        if (step.is_recorded() || !lines_fit(y, axis)) {
            step.give(0, composed_gradient(y, dy));
            return;
        }
        const Folding folding(y, axis);
        const Tensor dx = folding.allocate(name, y.shape(), y.dtype());
        submit(name, Lines{Logarithmic ? Lines::Kind::LogSoftmaxGradient : Lines::Kind::SoftmaxGradient},
               {folding.fold(y), folding.fold(dy, y.dtype())}, {folding.fold(dx)});
        step.give(0, dx);
    }

    Tensor composed_gradient(const Tensor& y, const Tensor& dy) const {
        if (Logarithmic) return dy - multiply(exp(y), sum(dy, {axis}, true), {true, true});
        return multiply(y, dy - sum(multiply(y, dy, {true, true}), {axis}, true), {true, true});
    }

    Attributes attributes() const { return {{"axis", axis}, {"zero_if_masked", zero_if_masked ? 1 : 0}}; }

    static Samples samples() {
        const auto along = [](int line_axis) {
            return [line_axis](const Tensors& x) { return (Logarithmic ? log_softmax : softmax)(x[0], line_axis); };
        };
        return {{along(1), {sample_values({2, 5, 3, 3})}}, {along(1), {sample_values({2, 35})}}};
    }
};

struct LogSumExp {
    static constexpr std::string_view name = "logsumexp";
    static constexpr Saves saves = save::inputs | save::outputs;
    Ints axes;
    bool keep_axes;

    Tensor forward(const Tensor& x) const {
        const DType dtype = floating_dtype(x.dtype());
        const Shape shape = reduced_shape(x.shape(), axes, keep_axes);
        if (x.numel() == 0) return full(shape, -infinity, dtype);
        const Tensor wide = widened(x);
        const Tensor peak = finite_peak(wide, axes);
        return converted(reshape(log(sum(exp(wide - peak), axes, true)) + peak, shape), dtype);
    }
    void backward(BackwardStep& step) const {
        const Shape kept = reduced_shape(step.input_shape(), axes, true);
        const Tensor y = reshape(step.output(), kept);
        // Where all terms are -inf, none has a share.
        const Tensor shares = exp(widened(step.input()) - where(y == -infinity, 0, y));
        // Dividing by the sum takes out the rounding error of the output, which grows with its size.
        const Tensor total = sum(shares, axes, true);
        step.give(0, multiply(shares, reshape(step.dy(), kept) / where(total > 0, total, 1), {true, true}));
    }
    Attributes attributes() const { return {{"axes", axes}, {"keep_axes", keep_axes ? 1 : 0}}; }
    static Samples samples() {
        return {{[](const Tensors& x) { return logsumexp(x[0], {0, 2}); }, {sample_values({2, 3, 4})}}};
    }
};

template <bool Logarithmic>
Tensor run_softmax(const Tensor& x, std::int64_t axis) {
    const Softmax<Logarithmic> op{checked_axis(Softmax<Logarithmic>::name, axis, x.rank())};
    return is_tracked_half(x) ? run_op(op, widened(x)).to(x.dtype()) : run_op(op, x);
}

}  // namespace

Tensor masked_softmax(const Tensor& scores) {
    return run_op(Softmax<false>{.axis = scores.rank() - 1, .zero_if_masked = true}, scores);
}

TILEGRAD_REGISTER_OPS(softmax, Softmax<false>, Softmax<true>, LogSumExp);

}  // namespace tilegrad::detail

namespace tilegrad {

Tensor softmax(const Tensor& x, std::int64_t axis) {
    return detail::run_softmax<false>(detail::autocast_wide(x), axis);
}

Tensor log_softmax(const Tensor& x, std::int64_t axis) {
    return detail::run_softmax<true>(detail::autocast_wide(x), axis);
}

Tensor logsumexp(const Tensor& x, const Ints& axes, bool keep_axes) {
    return run_op(detail::LogSumExp{detail::reduced_axes("logsumexp", axes, x.rank()), keep_axes}, x);
}

}  // namespace tilegrad
