// The max-pooling ops. Once the winners are known, the backward and its own backward are linear.
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/ops/pool/positions.hpp"
#include "tilegrad/ops/pool/windows.hpp"

namespace tilegrad::detail {
namespace {

Tensor for_kernels(const Pooling& pooling, const Tensor& x) {
    return converted(x, pooling_dtype(pooling.op, x.dtype()), pooling.layout);
}

/// Maxima, and if wanted where they lie: as uint8 tap numbers, or as int64 positions in the plane.
struct Maxima {
    Tensor values;
    Tensor winners;
};

Maxima window_maxima(const Pooling& pooling, const Tensor& x, bool with_winners) {
    if (!with_winners) return {pooling.run(PoolPass::Max, x.dtype(), {x})};
    primitive::Pool pool{PoolPass::MaxWithTaps, pooling};
    const bool by_taps = is_supported(pool, {x});
    if (!by_taps) pool.pass = PoolPass::MaxWithPositions;
    Maxima maxima{pooling.new_output(x.dtype()), pooling.new_output(by_taps ? DType::UInt8 : DType::Int64)};
    submit(pooling.op, pool, {x}, {maxima.values, maxima.winners});
    return maxima;
}

Tensor winner_positions(const Pooling& pooling, const Tensor& winners) {
    return winners.dtype() == DType::Int64 ? winners : pooling.run(PoolPass::TapPositions, DType::Int64, {winners});
}

/// Moves each gradient to the winner of its window if `Backward`, else each winner's value to its window.
template <bool Backward>
struct AtWinners {
    static constexpr std::string_view name = Backward ? "max_pool_backward" : "max_pool_winners";
    static constexpr Saves saves = save::nothing;
    Pooling pooling;
    Tensor winners;

    Tensor forward(const Tensor& x) {
        pooling.op = name;
        const Tensor values = for_kernels(pooling, x);
        return converted(Backward ? pooling.run(PoolPass::MaxGradient, values.dtype(), {values, winners})
                                  : take_at(name, values, winner_positions(pooling, winners), pooling.layout),
                         x.dtype());
    }
    void backward(BackwardStep& step) const {
        step.give(0, run_op(AtWinners<!Backward>{pooling, winners}, step.dy()));
    }
    static Samples samples() {
        const auto move = [](const Tensors& x) {
            const SeedScope seed(1);
            const Tensor contest = randn({x[0].size(0), x[0].size(1), 5, 7}).to(x[0].layout());
            const Pooling windows = sliding_windows(name, contest, {.kernel = {3}, .stride = {2}, .padding = {1}});
            return run_op(AtWinners{windows, window_maxima(windows, contest, true).winners}, x[0]);
        };
        return {{move, {randn(Backward ? Shape{2, 3, 3, 4} : Shape{2, 3, 5, 7}, DType::Float64)}}};
    }
};

template <bool Adaptive, bool WithIndices>
struct MaxPool {
    static constexpr std::string_view name =
        Adaptive ? (WithIndices ? "adaptive_max_pool_with_indices" : "adaptive_max_pool")
                 : (WithIndices ? "max_pool_with_indices" : "max_pool");
    static constexpr Saves saves = save::nothing;
    Pooling pooling;
    bool with_winners = true;
    IndexNumbering numbering = IndexNumbering::PyTorch;
    Tensor winners;  ///< Mostly one byte per output: all that the backward needs.

    auto forward(const Tensor& x) {
        const Maxima maxima = window_maxima(pooling, for_kernels(pooling, x), with_winners);
        winners = maxima.winners;
        Tensor values = converted(maxima.values, x.dtype());
        if constexpr (WithIndices) {
            // The caller may write to the indices, so they are never the winners themselves.
            Tensor positions =
                winners.dtype() == DType::Int64 ? winners.clone() : winner_positions(pooling, winners);
            return std::array{values, to_indices(pooling.op, positions, x.shape(), pooling.layout, numbering)};
        } else {
            return values;
        }
    }
    void backward(BackwardStep& step) const { step.give(0, run_op(AtWinners<true>{pooling, winners}, step.dy())); }
    Attributes attributes() const {
        Attributes list = Adaptive ? pooling.adaptive_attributes() : pooling.sliding_attributes();
        if (WithIndices) list.push_back({"numbering", std::string(to_string(numbering))});
        return list;
    }
    static Samples samples() {
        const auto sample = [](const Shape& shape, const Ints& size, const PoolOptions& options) -> Sample {
            const auto pool = [=](const Tensors& x) {
                if (!WithIndices) return Adaptive ? adaptive_max_pool(x[0], size) : max_pool(x[0], options);
                return (Adaptive ? adaptive_max_pool_with_indices(x[0], size)
                                 : max_pool_with_indices(x[0], options))
                    .values;
            };
            return {pool, {randn(shape, DType::Float64)}};
        };
        return {sample({2, 3, 4, 9}, {1}, {.kernel = {2}}),
                sample({1, 9, 4, 5}, {3, 7}, {.kernel = {3}, .stride = {2}, .padding = {1}}),
                sample({1, 2, 3, 4, 5}, {2},
                       {.kernel = {2}, .stride = {1}, .dilation = {1, 1, 2}, .auto_pad = AutoPad::SameUpper})};
    }
};

Pooling max_windows(std::string_view op, const Tensor& x, const PoolOptions& options) {
    reject_average_options(op, options);
    return sliding_windows(op, x, options);
}

template <bool Adaptive>
Tensor maxima(const Pooling& pooling, const Tensor& x) {
    return run_op(MaxPool<Adaptive, false>{pooling, is_tracked(x)}, x);
}

template <bool Adaptive>
PooledMaxima maxima_with_indices(const Pooling& pooling, const Tensor& x, IndexNumbering numbering) {
    auto [values, indices] = run_op(MaxPool<Adaptive, true>{pooling, true, numbering}, x);
    return {std::move(values), std::move(indices)};
}

}  // namespace

TILEGRAD_REGISTER_OPS(max_pool, MaxPool<false, false>, MaxPool<false, true>, MaxPool<true, false>,
                      MaxPool<true, true>, AtWinners<true>, AtWinners<false>);

}  // namespace tilegrad::detail

namespace tilegrad {

std::string_view to_string(IndexNumbering numbering) {
    if (numbering == IndexNumbering::PyTorch) return "PyTorch";
    return numbering == IndexNumbering::Onnx ? "Onnx" : "OnnxColumnMajor";
}

Tensor max_pool(const Tensor& x, const PoolOptions& options) {
    return detail::maxima<false>(detail::max_windows("max_pool", x, options), x);
}

Tensor adaptive_max_pool(const Tensor& x, const Ints& size) {
    return detail::maxima<true>(detail::adaptive_windows("adaptive_max_pool", x, size), x);
}

Tensor global_max_pool(const Tensor& x) {
    return detail::maxima<true>(detail::adaptive_windows("global_max_pool", x, {1}), x);
}

PooledMaxima max_pool_with_indices(const Tensor& x, const PoolOptions& options, IndexNumbering numbering) {
    return detail::maxima_with_indices<false>(detail::max_windows("max_pool_with_indices", x, options), x,
                                              numbering);
}

PooledMaxima adaptive_max_pool_with_indices(const Tensor& x, const Ints& size, IndexNumbering numbering) {
    return detail::maxima_with_indices<true>(detail::adaptive_windows("adaptive_max_pool_with_indices", x, size), x,
                                             numbering);
}

}  // namespace tilegrad
