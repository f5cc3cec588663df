// Sample calls.
#include "tilegrad/backends/cpu/primitives.hpp"
#include "tilegrad/backends/cpu/sample/sample_kernels.hpp"
#include "tilegrad/backends/cpu/simd/dispatch.hpp"

namespace tilegrad::detail {

void run_on_tiles(const Call& call, const primitive::Sample& sample) {
    using enum primitive::Sample::Pass;
    const bool spreads = sample.pass == TableGradient;
    const Tensor& table = spreads ? call.output() : call.input(2);
    const Tensor& picks = sample.pass == Forward ? call.output() : *call.inputs.back();
    const Tensor slopes = sample.pass == PointGradient ? call.output() : Tensor();
    const std::int64_t images = table.size(0);
    const std::int64_t channels = table.size(2);
    const bool by_channels =
        sample.grid.axes == 0 || (channels >= 8 && table.strides()[2] == 1 && picks.strides()[2] == 1);

    // Any point may add to any row, so only channels can share an image. Each such block finds all taps again.
    const std::int64_t sharers = images > 0 ? ceil_div(2 * current_device().options().workers, images) : 1;
    const std::int64_t share =
        round_up(ceil_div(channels, std::max<std::int64_t>(sharers, 1)), by_channels ? 16 : 1);
    const std::int64_t taps = sample.grid.axes == 0 ? call.input().size(2) : sample.grid.taps * sample.grid.axes;
    const Box per_point{Reach::along(0), Reach::along(1), Reach::all()};
    const Box table_box{Reach::along(0), Reach::all(), Reach::along(2)};
    launch({.name = call.name,
            .space = {{images},
                      spreads ? Axis::whole(picks.size(1)) : Axis{picks.size(1), 64},
                      spreads ? Axis{channels, std::max<std::int64_t>(share, 1)} : Axis::whole(channels)},
            .operands = {reads(call.input(0), per_point), reads(call.input(1), per_point),
                         (spreads ? updates : reads)(table, table_box),
                         sample.pass == Forward ? writes(picks) : reads(picks), writes(slopes, per_point)},
            .cost = static_cast<double>(taps) * (by_channels ? 1 : 6)},
           [sample, by_channels](const Block& block) {
               const auto& all = kernels<SampleKernels>();
               (block.views[2].dtype == DType::Float32 ? all.float32 : all.float64)(block, sample, by_channels);
           });
}

}  // namespace tilegrad::detail
