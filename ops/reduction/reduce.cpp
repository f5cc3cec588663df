#include "tilegrad/ops/reduction/reduce.hpp"

#include <algorithm>
#include <bit>

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/primitives/call.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad {
namespace detail {
namespace {

/// The sums of `input`, in `totals`, over the axes where `kept` has length 1.
Tensor sum_down_to(std::string_view op, const Tensor& input, const Shape& kept, DType totals,
                   const primitive::Reduce& reduce) {
    const DType dtype = compute_dtype(input.dtype());
    const Tensor x = is_dense(input) ? converted(input, dtype) : converted(input, dtype, input.layout());
    Tensor result = new_tensor(op, kept, totals, memory_order(x.shape(), x.strides()));
    if (x.numel() == 0) return result.fill(0);
    submit(op, reduce, {x}, {result});
    return result;
}

/// The sum or the mean over some axes.
template <bool Averages>
struct Reduce {
    static constexpr std::string_view name = Averages ? "mean" : "sum";
    static constexpr Saves saves = save::nothing;
    Ints axes;  ///< Empty: all.
    bool keep_axes = false;

    /// `shape` with the reduced axes at length 1, or without them.
    Shape reduced(const Shape& shape, bool keeping) const {
        const Ints named = checked_axes(name, axes, static_cast<int>(shape.size()));
        Shape result;
        for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
            const bool is_reduced = named.empty() || std::find(named.begin(), named.end(), axis) != named.end();
            if (!is_reduced || keeping) result.push_back(is_reduced ? 1 : shape[axis]);
        }
        return result;
    }

    static double terms_per_total(const Shape& shape, const Tensor& totals) {
        return static_cast<double>(element_count(name, shape)) /
               static_cast<double>(std::max<std::int64_t>(totals.numel(), 1));
    }

    Tensor forward(const Tensor& x) const {
        const Tensor terms = Averages && !is_floating(x.dtype()) ? converted(x, DType::Float64) : x;
        const Shape kept = reduced(x.shape(), true);
        // Scaled by this, a sum is no larger than the mean, and has the same bits.
        const std::uint64_t count = Averages && x.numel() > 0 ? x.numel() / element_count(name, kept) : 1;
        const double scale = 1 / static_cast<double>(std::bit_ceil(count));
        Tensor totals = sum_down_to(name, terms, kept, compute_dtype(terms.dtype()), {.scale = scale});
        if (Averages) totals = totals / (terms_per_total(x.shape(), totals) * scale);
        if (Averages || is_floating(x.dtype())) totals = converted(totals, floating_dtype(x.dtype()));
        return keep_axes ? totals : reshape(totals, reduced(x.shape(), false));
    }

    void backward(BackwardStep& step) const {
        const Shape& shape = step.input_shape();
        const Tensor dy = Averages ? step.dy() / terms_per_total(shape, step.dy()) : step.dy();
        step.give(0, broadcast_to(keep_axes || axes.empty() ? dy : reshape(dy, reduced(shape, true)), shape));
    }

    Attributes attributes() const { return {{"axes", axes}, {"keep_axes", std::int64_t{keep_axes}}}; }

    static Samples samples() {
        Samples list;
        for (const Reduce& op : {Reduce{}, Reduce{{0, 2, 3}, true}, Reduce{{-1}}, Reduce{{1}}}) {
            list.push_back(
                {[op](const Tensors& x) { return run_op(op, x[0]); }, {randn({2, 3, 4, 9}, DType::Float64)}});
        }
        return list;
    }
};

}  // namespace

Tensor wide_sum(std::string_view op, const Tensor& x, const Ints& axes) {
    return sum_down_to(op, x, reduced_shape(x.shape(), axes, true), DType::Float64, {});
}

Tensor wide_sum_of_squares(std::string_view op, const Tensor& x, const Ints& axes) {
    return sum_down_to(op, x, reduced_shape(x.shape(), axes, true), DType::Float64, {.squares = true});
}

TILEGRAD_REGISTER_OPS(reduce, Reduce<false>, Reduce<true>);

}  // namespace detail

Tensor sum(const Tensor& x) { return run_op(detail::Reduce<false>{}, x); }
Tensor sum(const Tensor& x, const Ints& axes, bool keep_axes) {
    return run_op(detail::Reduce<false>{axes, keep_axes}, x);
}

Tensor mean(const Tensor& x) { return run_op(detail::Reduce<true>{}, x); }
Tensor mean(const Tensor& x, const Ints& axes, bool keep_axes) {
    return run_op(detail::Reduce<true>{axes, keep_axes}, x);
}

Tensor sum_to(const Tensor& x, const Shape& shape) {
    if (x.shape() == shape) return x;
    const std::int64_t added = x.rank() - std::ssize(shape);
    bool fits = added >= 0;
    Ints axes;
    for (std::int64_t axis = 0; fits && axis < x.rank(); ++axis) {
        if (axis >= added && shape[axis - added] == x.shape()[axis]) continue;
        fits = axis < added || shape[axis - added] == 1;
        axes.push_back(axis);
    }
    detail::require(fits, "sum_to", "shape {} does not broadcast to the tensor's, {}", shape, x.shape());
    if (std::ssize(axes) == added) return sum(x, axes);
    return added == 0 ? sum(x, axes, true) : reshape(sum(x, axes, true), shape);
}

}  // namespace tilegrad
