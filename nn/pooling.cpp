#include "tilegrad/nn/pooling.hpp"

#include "tilegrad/nn/layer_support.hpp"

namespace tilegrad::nn {
namespace {

std::string pool_name(std::string_view kind, int rank, const Ints& lengths) {
    return fmt::format("{}{}d{}", kind, rank, to_string(lengths));
}

/// A layer that calls `pool(x, argument)`. The functions take any rank, and would pool one image (C, H, W) as a
/// batch of rows.
template <class Pool, class Argument>
Lambda pool_layer(const std::string& name, int rank, Pool pool, const Argument& argument) {
    const auto checked = [=](const Tensor& x) {
        detail::require_batch(name, x, rank);
        return pool(x, argument);
    };
    return Lambda(checked, name);
}

PoolOptions window_of(const Ints& kernel, const PoolLayerOptions& options) {
    return {kernel, options.stride, options.padding, options.dilation, options.auto_pad, options.ceil_mode};
}

}  // namespace

template <int Rank>
MaxPool<Rank>::MaxPool(const PerAxis& kernel, const PoolLayerOptions& options)
    : Lambda(pool_layer(pool_name("MaxPool", Rank, kernel), Rank, max_pool, window_of(kernel, options))) {}

// As in PyTorch, a divisor overrides `count_include_pad`, which the layer sets by default. `avg_pool` refuses both.
template <int Rank>
AvgPool<Rank>::AvgPool(const PerAxis& kernel, const AvgPoolLayerOptions& options)
    : Lambda(pool_layer(pool_name("AvgPool", Rank, kernel), Rank, avg_pool,
                        PoolOptions{.kernel = kernel,
                                    .stride = options.stride,
                                    .padding = options.padding,
                                    .auto_pad = options.auto_pad,
                                    .ceil_mode = options.ceil_mode,
                                    .count_include_pad = options.count_include_pad && !options.divisor_override,
                                    .divisor_override = options.divisor_override})) {}

template <int Rank>
LPPool<Rank>::LPPool(double p, const PerAxis& kernel, const PoolLayerOptions& options)
    : Lambda(pool_layer(
          pool_name("LPPool", Rank, kernel), Rank,
          [p](const Tensor& x, const PoolOptions& window) { return lp_pool(x, p, window); },
          window_of(kernel, options))) {}

template <int Rank>
AdaptiveAvgPool<Rank>::AdaptiveAvgPool(const PerAxis& size)
    : Lambda(pool_layer(pool_name("AdaptiveAvgPool", Rank, size), Rank, adaptive_avg_pool, size)) {}

template <int Rank>
AdaptiveMaxPool<Rank>::AdaptiveMaxPool(const PerAxis& size)
    : Lambda(pool_layer(pool_name("AdaptiveMaxPool", Rank, size), Rank, adaptive_max_pool, size)) {}

template <int Rank>
MaxUnpool<Rank>::MaxUnpool(const PerAxis& kernel, const PoolLayerOptions& options)
    : options_(window_of(kernel, options)) {}

template <int Rank>
Tensor MaxUnpool<Rank>::operator()(const Tensor& x, const Tensor& indices, const Ints& size) {
    return call([&] {
        detail::require_batch("MaxUnpool", x, Rank);
        return max_unpool(x, indices, options_, size);
    });
}

template <int Rank>
std::string MaxUnpool<Rank>::describe() const {
    return pool_name("MaxUnpool", Rank, options_.kernel);
}

#define TILEGRAD_INSTANTIATE_POOLS(Rank)   \
    template struct MaxPool<Rank>;         \
    template struct AvgPool<Rank>;         \
    template struct LPPool<Rank>;          \
    template struct AdaptiveAvgPool<Rank>; \
    template struct AdaptiveMaxPool<Rank>; \
    template class MaxUnpool<Rank>
TILEGRAD_INSTANTIATE_POOLS(1);
TILEGRAD_INSTANTIATE_POOLS(2);
TILEGRAD_INSTANTIATE_POOLS(3);

}  // namespace tilegrad::nn
