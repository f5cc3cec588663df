#include <limits>

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/compare_formulas.hpp"
#include "tilegrad/ops/elementwise/strong_zeros.hpp"
#include "tilegrad/ops/indexing/indexing.hpp"
#include "tilegrad/ops/indexing/picks.hpp"
#include "tilegrad/ops/reduction/scans.hpp"
#include "tilegrad/ops/reduction/statistics.hpp"

namespace tilegrad::detail {
namespace {

/// The source has the shape of the index.
template <bool Largest>
struct ScatterExtreme {
    static constexpr std::string_view name = Largest ? "scatter_amax" : "scatter_amin";
    static constexpr Saves saves = save::inputs | save::outputs;
    int axis;

    Tensor forward(const Tensor& x, const Tensor& index, const Tensor& source) const {
        return scattered("scatter_reduce", x, axis, index, source, Largest ? Index::Kind::Max : Index::Kind::Min);
    }
    void backward(BackwardStep& step) const {
        const Tensor& index = step.input(1);
        const Tensor y = step.output().detach();
        const Tensor dy = widened(step.dy());
        const auto won = [&](const Tensor& x, const Tensor& winner) {
            return map<IsWinner>(name, {.result = dy.dtype()}, x, winner);
        };
        const Tensor x_won = won(step.input(0), y);
        const Tensor source_won = won(step.input(2), gather(y, axis, index));
        const Tensor share = dy / scatter_add(x_won, axis, index, source_won);
        if (step.needs(0)) step.give(0, weighted(x_won, share));
        if (step.needs(2)) step.give(2, weighted(source_won, gather(share, axis, index)));
    }
    Attributes attributes() const { return {{"axis", axis}}; }
    static Samples samples() {
        return {{[](const Tensors& x) { return run_op(ScatterExtreme{1}, x[0], x[2], x[1]); },
                 {sample_values({3, 4, 3}), sample_values({2, 5, 3}), randint(0, 4, {2, 5, 3})}}};
    }
};

/// How many elements of `index` name each place of `x`. Axes on which the index only repeats get length 1.
Tensor arrivals(const Tensor& x, int axis, Tensor index) {
    Shape shape = x.shape();
    for (int other = 0; other < x.rank(); ++other) {
        if (other == axis || index.strides()[other] != 0 || index.size(other) != x.size(other) || x.numel() == 0)
            continue;
        index = index.slice(other, 0, 1);
        shape[other] = 1;
    }
    return scatter_add(zeros(shape, DType::Int64), axis, index, ones({}, DType::Int64).broadcast_to(index.shape()));
}

/// Sorted by their places, the factors of a place form a run, whose running product ends in the whole. Nothing is
/// divided, so zeros get right derivatives.
Tensor scatter_product(const Tensor& x, int axis, const Tensor& index, const Tensor& source) {
    const DType wide = is_floating(x.dtype()) ? DType::Float64 : DType::Int64;
    const auto [places, order] = sort(index.to(DType::Int64), axis);
    const Tensor factors = source.to(wide).gather(axis, order);
    const Tensor starts = places != shifted(places, axis, -1);
    const Tensor running = recurrence(where(starts, factors, 0), where(starts, 0, factors), axis);
    const Tensor product = x.to(wide) * scatter(ones(x.shape(), wide), axis, places, running);
    // In the recurrence, a zero would hide a NaN.
    return scatter_add(product, axis, index, where(isnan(source), source.detach(), 0)).to(x.dtype());
}

/// The value of `dtype` that no other loses to.
Number weakest(DType dtype, bool largest) {
    if (is_floating(dtype)) return largest ? -infinite : infinite;
    return visit_dtype(dtype, [=]<class T>() -> Number {
        if constexpr (std::is_integral_v<T>)
            return largest ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max();
        return 0;
    });
}

struct ScatterReduceSamples {
    static constexpr std::string_view name = "scatter_reduce";
    static Samples samples() {
        using enum ScatterReduce;
        Samples all;
        for (const ScatterReduce reduce : {Mean, Prod, Amax}) {
            all.push_back({[=](const Tensors& x) { return scatter_reduce(x[0], 1, x[2], x[1], reduce, false); },
                           {sample_values({3, 4, 3}), sample_values({2, 6, 3}), randint(0, 4, {2, 5, 3})}});
        }
        return all;
    }
};

}  // namespace

TILEGRAD_REGISTER_OPS(scatter_reduce, ScatterExtreme<true>, ScatterExtreme<false>, ScatterReduceSamples);

}  // namespace tilegrad::detail

namespace tilegrad {

Tensor scatter_reduce(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& source,
                      ScatterReduce reduce, bool include_self) {
    using enum ScatterReduce;
    constexpr std::string_view op = "scatter_reduce";
    const int along = detail::checked_axis(op, axis, x.rank());
    detail::require_within(op, index, "input", x, along);
    detail::require_within(op, index, "source", source, -1);
    const DType dtype = promote(x.dtype(), source.dtype());
    const Tensor picks = detail::corner(source, index.shape()).to(dtype);
    const Tensor counts = include_self && reduce != Mean ? Tensor() : detail::arrivals(x, along, index);

    Tensor start = x.to(dtype);
    if (!include_self) {
        const bool picks_one = reduce == Amax || reduce == Amin;
        start = masked_fill(start, counts > 0,
                            picks_one ? detail::weakest(dtype, reduce == Amax) : Number(reduce == Prod ? 1 : 0));
    }
    if (reduce == Sum) return scatter_add(start, along, index, picks);
    if (reduce == Prod) return detail::scatter_product(start, along, index, picks);
    if (reduce == Amax) return run_op(detail::ScatterExtreme<true>{along}, start, index, picks);
    if (reduce == Amin) return run_op(detail::ScatterExtreme<false>{along}, start, index, picks);
    const Tensor total = scatter_add(start.to(detail::compute_dtype(dtype)), along, index, picks);
    const Tensor divisor = include_self ? counts + 1 : counts.maximum(1);
    return (is_floating(dtype) ? total / divisor : total.floor_divide(divisor)).to(dtype);
}

}  // namespace tilegrad
