// The functions of statistics.hpp that pick elements by their order.
#include <algorithm>

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/primitives/call.hpp"
#include "tilegrad/ops/common/folding.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/indexing/indexing.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"
#include "tilegrad/ops/reduction/statistics.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail {
namespace {

/// The first extremes along `axis`, which stays with length 1. The values are in the compute dtype.
ValuesAndIndices find_extremes(std::string_view op, const Tensor& x, int axis, bool largest) {
    const DType dtype = compute_dtype(x.dtype());
    const Folding folding(x, axis);
    const Tensor lines = folding.fold(x, dtype);
    ValuesAndIndices found{folding.allocate(op, x.shape(), 1, dtype),
                           folding.allocate(op, x.shape(), 1, DType::Int64)};
    submit(op, Lines{.kind = Lines::Kind::Extreme, .largest = largest}, {lines},
           {folding.fold(found.values), folding.fold(found.indices)});
    return found;
}

/// The extremes along one axis, and their positions.
template <bool Largest>
struct Extreme {
    static constexpr std::string_view name = Largest ? "max" : "min";
    static constexpr Saves saves = save::output(1);
    int axis;
    bool keep_axis;

    std::array<Tensor, 2> forward(const Tensor& x) const {
        require_candidates(name, x, {axis});
        const auto [values, indices] = find_extremes(name, x, axis, Largest);
        const auto shaped = [&](const Tensor& result) { return keep_axis ? result : without_axis(result, axis); };
        return {converted(shaped(values), x.dtype()), shaped(indices)};
    }
    void backward(BackwardStep& step) const {
        const Shape kept = reduced_shape(step.input_shape(), {axis}, true);
        const Tensor blank = broadcast_to(zeros({}, step.dy().dtype()), step.input_shape());
        step.give(0, scatter(blank, axis, reshape(step.output(1), kept), reshape(step.dy(), kept)));
    }
    Attributes attributes() const { return {{"axis", axis}, {"keep_axis", keep_axis ? 1 : 0}}; }
    static Samples samples() {
        return {
            {[](const Tensors& x) { return run_op(Extreme{1, false}, x[0])[0]; }, {sample_values({2, 4, 3, 3})}}};
    }
};

/// The extremes over any axes.
template <bool Largest>
struct ExtremeValues {
    static constexpr std::string_view name = Largest ? "amax" : "amin";
    static constexpr Saves saves = save::inputs | save::outputs;
    Ints axes;
    bool keep_axes;

    Tensor forward(const Tensor& x) const {
        require_candidates(name, x, axes);
        const Ints order = memory_order(x.shape(), x.strides());
        Tensor values = x;
        if (std::ssize(axes) == x.rank()) {
            values = find_extremes(name, flat_view(dense_in(x, order, x.dtype())), 0, Largest).values;
        } else {
            for (const std::int64_t axis : order) {
                if (std::ranges::count(axes, axis) == 0) continue;
                values = find_extremes(name, values, static_cast<int>(axis), Largest).values;
            }
        }
        return converted(reshape(values, reduced_shape(x.shape(), axes, keep_axes)), x.dtype());
    }
    void backward(BackwardStep& step) const {
        const Tensor& x = step.input();
        const Shape kept = reduced_shape(x.shape(), axes, true);
        const Tensor won = logical_or(x == reshape(step.output(), kept), isnan(x));
        step.give(0, where(won, widened(reshape(step.dy(), kept)) / sum(won, axes, true), 0));
    }
    Attributes attributes() const { return {{"axes", axes}, {"keep_axes", keep_axes ? 1 : 0}}; }
    static Samples samples() {
        return {{[](const Tensors& x) { return run_op(ExtremeValues{{0, 2}, true}, x[0]); },
                 {sample_values({2, 3, 4})}}};
    }
};

/// The first `count` elements of each line in sorted order, and their positions.
struct TopK {
    static constexpr std::string_view name = "topk";
    static constexpr Saves saves = save::output(1);
    std::int64_t count;
    int axis;
    bool largest;

    std::array<Tensor, 2> forward(const Tensor& x) const {
        require(count >= 0 && count <= x.size(axis), name, "k is {}, but axis {} of shape {} allows 0 to {}", count,
                axis, x.shape(), x.size(axis));
        const DType dtype = compute_dtype(x.dtype());
        const Folding folding(x, axis);
        const Tensor lines = folding.fold(x, dtype);
        const Tensor indices = folding.allocate(name, x.shape(), count, DType::Int64);
        submit(name, Lines{.kind = Lines::Kind::Sort, .largest = largest}, {lines}, {folding.fold(indices)});
        return {gather(x, axis, indices), indices};
    }
    void backward(BackwardStep& step) const {
        const Tensor blank = broadcast_to(zeros({}, step.dy().dtype()), step.input_shape());
        step.give(0, scatter_add(blank, axis, step.output(1), step.dy()));
    }
    Attributes attributes() const { return {{"k", count}, {"axis", axis}, {"largest", largest ? 1 : 0}}; }
    static Samples samples() {
        return {{[](const Tensors& x) { return topk(x[0], 2, 1).values; }, {sample_values({2, 4, 3})}}};
    }
};

template <bool Largest>
ValuesAndIndices extreme(std::string_view op, const Tensor& x, std::int64_t axis, bool keep_axis) {
    auto [values, indices] = run_op(Extreme<Largest>{checked_axis(op, axis, x.rank()), keep_axis}, x);
    return {std::move(values), std::move(indices)};
}

template <bool Largest>
Tensor extreme_values(const Tensor& x, const Ints& axes, bool keep_axes) {
    return run_op(ExtremeValues<Largest>{reduced_axes(ExtremeValues<Largest>::name, axes, x.rank()), keep_axes}, x);
}

}  // namespace

TILEGRAD_REGISTER_OPS(extremes, Extreme<true>, Extreme<false>, ExtremeValues<true>, ExtremeValues<false>, TopK);

}  // namespace tilegrad::detail

namespace tilegrad {

Tensor max(const Tensor& x) { return amax(x, {}); }
Tensor min(const Tensor& x) { return amin(x, {}); }

ValuesAndIndices max(const Tensor& x, std::int64_t axis, bool keep_axis) {
    return detail::extreme<true>("max", x, axis, keep_axis);
}

ValuesAndIndices min(const Tensor& x, std::int64_t axis, bool keep_axis) {
    return detail::extreme<false>("min", x, axis, keep_axis);
}

Tensor amax(const Tensor& x, const Ints& axes, bool keep_axes) {
    return detail::extreme_values<true>(x, axes, keep_axes);
}

Tensor amin(const Tensor& x, const Ints& axes, bool keep_axes) {
    return detail::extreme_values<false>(x, axes, keep_axes);
}

Tensor argmax(const Tensor& x) { return argmax(reshape(x, {x.numel()}), 0); }
Tensor argmin(const Tensor& x) { return argmin(reshape(x, {x.numel()}), 0); }

Tensor argmax(const Tensor& x, std::int64_t axis, bool keep_axis) {
    return detail::extreme<true>("argmax", x, axis, keep_axis).indices;
}

Tensor argmin(const Tensor& x, std::int64_t axis, bool keep_axis) {
    return detail::extreme<false>("argmin", x, axis, keep_axis).indices;
}

ValuesAndIndices sort(const Tensor& x, std::int64_t axis, bool descending) {
    return topk(x, x.size(detail::checked_axis("sort", axis, x.rank())), axis, descending);
}

ValuesAndIndices topk(const Tensor& x, std::int64_t k, std::int64_t axis, bool largest) {
    auto [values, indices] = run_op(detail::TopK{k, detail::checked_axis("topk", axis, x.rank()), largest}, x);
    return {std::move(values), std::move(indices)};
}

}  // namespace tilegrad
