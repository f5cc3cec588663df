// Pool calls.
#include <algorithm>
#include <cmath>

#include "tilegrad/backends/gpu/layouts.hpp"
#include "tilegrad/backends/gpu/primitives.hpp"

namespace tilegrad::detail::gpu {
namespace {

/// One over a power of two that is at least `terms`.
double scale_for(double terms) { return std::exp2(-std::ceil(std::log2(std::max(terms, 1.0)))); }

/// The divisor that all windows share, or 0.
double common_divisor(const PoolGeometry& pooling) {
    if (pooling.divisor_override != 0) return static_cast<double>(pooling.divisor_override);
    return std::ranges::all_of(pooling.axes, &PoolAxis::has_equal_weights) ? pooling.taps() : 0;
}

std::string_view pool_kernel(PoolPass pass) {
    switch (pass) {
        case PoolPass::Mean: return "mean";
        case PoolPass::MeanGradient: return "mean_gradient";
        case PoolPass::MaxGradient: return "maximum_gradient";
        case PoolPass::TapPositions: return "tap_positions";
        default: return "maximum";
    }
}

}  // namespace

void run_on_gpu(const Task& task, const Call& call, const primitive::Pool& pool) {
    const PoolGeometry& pooling = pool.geometry;
    const Tensor& source = call.input();
    const Tensor& target = call.output();
    if (target.numel() == 0) return;
    const double terms = pooling.most_sources(Direction::Forward);
    const double scale = scale_for(terms);
    if (pool.pass == PoolPass::Mean && pooling.is_global()) {
        const auto divisor = pooling.divisor_override != 0 ? pooling.divisor_override : pooling.plane_size();
        return sum_lines(task, by_positions(source, pooling.layout), target,
                         {.scale = scale, .divisor = static_cast<double>(divisor) * scale});
    }

    const auto& axes = pooling.axes;
    const bool reads_winners = pool.pass == PoolPass::MaxGradient;
    const Tensor winners = reads_winners ? call.input(1) : (call.outputs.size() > 1 ? call.output(1) : Tensor());
    Launch launch(task, "pool", pool_kernel(pool.pass), target.dtype());
    launch.reads("source", source).writes("target", target);
    launch.operand("winners", winners, reads_winners ? Operand::Access::Read : Operand::Access::Write);
    add_window(launch, {axes[0], axes[1], axes[2]});
    launch.define("IS_UNEVEN", std::ranges::any_of(axes, &PoolAxis::uneven) ? 1 : 0);
    launch.define("BY_TAPS", winners.defined() && winners.dtype() == DType::UInt8 ? 1 : 0);
    if (pool.pass == PoolPass::Mean || pool.pass == PoolPass::MeanGradient) {
        Ints limits;
        for (const PoolAxis& axis : axes) limits.push_back(axis.counts_padding ? axis.input + axis.pad_end : 0);
        launch.indices("limits", limits).number("common_divisor", common_divisor(pooling)).number("scale", scale);
        // A long sum in float32 would lose its last terms.
        launch.define("SUM", pool.pass == PoolPass::Mean && terms > 256 ? "Wide" : "T");
    }
    const Shape shape = by_axes(target, pooling.layout).shape();
    run_on_pixels(launch, shape, source.numel() / shape[0], starts_pack(source) && starts_pack(winners));
}

}  // namespace tilegrad::detail::gpu
