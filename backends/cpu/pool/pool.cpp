// Pool calls: which way each pass takes.
#include "tilegrad/backends/cpu/pool/kernels.hpp"
#include "tilegrad/backends/cpu/primitives.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {

void window_means(const PoolGeometry& pooling, const Tensor& x, const Tensor& y) {
    if (can_sweep(pooling, PoolPass::Mean, x.dtype())) return sweep_windows(pooling, PoolPass::Mean, x, y, {});
    staged_means(pooling, Direction::Forward, x, y);
}

bool fits_tiles(const Call& call, const primitive::Pool& pool) {
    return pool.pass != PoolPass::MaxWithTaps || can_sweep(pool.geometry, pool.pass, call.input().dtype());
}

void run_on_tiles(const Call& call, const primitive::Pool& pool) {
    const PoolGeometry& pooling = pool.geometry;
    const Tensor& source = call.input();
    const Tensor& target = call.output();
    if (target.numel() == 0) return;
    switch (pool.pass) {
        case PoolPass::Mean: return (pooling.is_global() ? plane_means : window_means)(pooling, source, target);
        case PoolPass::MeanGradient:
            return (pooling.is_global() ? fill_planes : spread_means)(pooling, source, target);
        case PoolPass::Max:
            if (can_sweep(pooling, pool.pass, source.dtype()))
                return sweep_windows(pooling, pool.pass, source, target, {});
            return staged_maxima(pooling, source, target, new_tensor_like(target, DType::Int64));
        case PoolPass::MaxWithPositions: return staged_maxima(pooling, source, target, call.output(1));
        case PoolPass::MaxWithTaps: return sweep_windows(pooling, pool.pass, source, target, call.output(1));
        case PoolPass::MaxGradient: return route_to_winners(pooling, source, call.input(1), target);
        case PoolPass::TapPositions: return tap_positions(pooling, source, target);
    }
}

}  // namespace tilegrad::detail
