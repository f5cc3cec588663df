// The averaging ops. They are linear, so each is the backward of its own backward.
#include "tilegrad/ops/pool/average.hpp"

#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/elementwise/math.hpp"

namespace tilegrad::detail {
namespace {

Tensor means(const Pooling& pooling, const Tensor& x) {
    const Tensor values = converted(x, pooling_dtype(pooling.op, x.dtype()), pooling.layout);
    return to_pooled_dtype(pooling.run(PoolPass::Mean, values.dtype(), {values}), x.dtype());
}

struct AvgPool {
    static constexpr std::string_view name = "avg_pool";
    static constexpr Saves saves = save::nothing;
    Pooling pooling;

    Tensor forward(const Tensor& x) const { return means(pooling, x); }
    void backward(BackwardStep& step) const { step.give(0, spread_over_windows(pooling, step.dy())); }
    Attributes attributes() const {
        Attributes list = pooling.sliding_attributes();
        list.push_back({"count_include_pad", std::int64_t{pooling.axes[2].counts_padding}});
        list.push_back({"divisor_override", pooling.divisor_override});
        return list;
    }
    static Samples samples() {
        const auto sample = [](const Shape& shape, const PoolOptions& options) -> Sample {
            return {[=](const Tensors& x) { return avg_pool(x[0], options); }, {randn(shape, DType::Float64)}};
        };
        return {sample({2, 3, 4, 9}, {.kernel = {2}}),
                sample({1, 9, 4, 5}, {.kernel = {3}, .stride = {1}, .padding = {1}}),
                sample({2, 2, 11}, {.kernel = {3}, .stride = {2}, .dilation = {2}, .auto_pad = AutoPad::SameLower}),
                sample({1, 2, 3, 4, 5},
                       {.kernel = {2, 3, 2}, .padding = {0, 1, 1}, .ceil_mode = true, .count_include_pad = true})};
    }
};

struct AdaptiveAvgPool {
    static constexpr std::string_view name = "adaptive_avg_pool";
    static constexpr Saves saves = save::nothing;
    Pooling pooling;

    Tensor forward(const Tensor& x) const { return means(pooling, x); }
    void backward(BackwardStep& step) const { step.give(0, spread_over_windows(pooling, step.dy())); }
    Attributes attributes() const { return pooling.adaptive_attributes(); }
    static Samples samples() {
        return {{[](const Tensors& x) { return adaptive_avg_pool(x[0], {3, 7}); },
                 {randn({2, 3, 7, 5}, DType::Float64)}},
                {[](const Tensors& x) { return global_avg_pool(x[0]); }, {randn({2, 3, 3, 5}, DType::Float64)}}};
    }
};

struct AvgPoolBackward {
    static constexpr std::string_view name = "avg_pool_backward";
    static constexpr Saves saves = save::nothing;
    Pooling pooling;

    Tensor forward(const Tensor& dy) const {
        Pooling named = pooling;
        named.op = name;
        const Tensor values = converted(dy, pooling_dtype(name, dy.dtype()), pooling.layout);
        return converted(named.run(PoolPass::MeanGradient, values.dtype(), {values}), dy.dtype());
    }
    void backward(BackwardStep& step) const { step.give(0, average_over_windows(pooling, step.dy())); }
    static Samples samples() {
        const auto spread = [](const Tensors& dy) {
            const Tensor x = new_tensor(name, {dy[0].size(0), dy[0].size(1), 5, 7}, dy[0].dtype(), dy[0].layout());
            return spread_over_windows(sliding_windows(name, x, {.kernel = {3}, .stride = {2}, .padding = {1}}),
                                       dy[0]);
        };
        return {{spread, {randn({2, 3, 3, 4}, DType::Float64)}}};
    }
};

}  // namespace

Tensor to_pooled_dtype(const Tensor& means, DType dtype) {
    return converted(is_floating(dtype) ? means : round(means), dtype);
}

Tensor average_over_windows(const Pooling& pooling, const Tensor& x) { return run_op(AvgPool{pooling}, x); }
Tensor spread_over_windows(const Pooling& pooling, const Tensor& dy) {
    return run_op(AvgPoolBackward{pooling}, dy);
}

TILEGRAD_REGISTER_OPS(avg_pool, AvgPool, AdaptiveAvgPool, AvgPoolBackward);

}  // namespace tilegrad::detail

namespace tilegrad {

Tensor avg_pool(const Tensor& x, const PoolOptions& options) {
    return detail::average_over_windows(detail::sliding_windows("avg_pool", x, options), x);
}

Tensor adaptive_avg_pool(const Tensor& x, const Ints& size) {
    return run_op(detail::AdaptiveAvgPool{detail::adaptive_windows("adaptive_avg_pool", x, size)}, x);
}

Tensor global_avg_pool(const Tensor& x) {
    return run_op(detail::AdaptiveAvgPool{detail::adaptive_windows("global_avg_pool", x, {1})}, x);
}

}  // namespace tilegrad
