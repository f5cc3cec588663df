// The backward of small windows that lie side by side. It walks the windows as the forward does and writes each one
// whole, so that every gradient is read once and memory is written in order.
#include <algorithm>

#include "tilegrad/backends/cpu/pool/blocks.hpp"
#include "tilegrad/backends/cpu/pool/kernels.hpp"
#include "tilegrad/backends/cpu/simd/dispatch.hpp"

namespace tilegrad::detail {
namespace {

/// Larger windows would write to more rows at once than the processor prefetches.
constexpr double most_taps = 16;

/// Zeros the end of each spatial axis, from `axis` on, that no window holds.
template <class T>
void clear_uncovered(const View& dx, const Shape& covered, T* target, int axis) {
    const bool inner_covered = std::equal(covered.begin() + axis + 1, covered.end(), dx.shape + axis + 1);
    for (std::int64_t i = inner_covered ? covered[axis] : 0; i < dx.shape[axis]; ++i) {
        if (i < covered[axis]) {
            clear_uncovered(dx, covered, target + i * dx.strides[axis], axis + 1);
        } else {
            clear_box(dx, target + i * dx.strides[axis], axis + 1);
        }
    }
}

template <class T>
void spread_block(const PoolGeometry& pooling, bool pairs, const Block& block) {
    const View& dy = block.views[0];
    const View& dx = block.views[1];
    const View swapped[] = {dx, dy};
    Range windows[4];
    Shape covered(dx.shape, dx.shape + 5);
    Scratch scratch(block.scratch);
    Sweep sweep{{no_walk, no_walk, no_walk}, {.length = pairs ? dy.shape[3] : dy.shape[4], .pairs = pairs}};
    for (int axis = 1; axis < 4; ++axis) {
        windows[axis] = {dy.origin[axis], dy.origin[axis] + dy.shape[axis]};
        covered[axis] = std::min(dy.shape[axis] * pooling.axes[axis - 1].stride, dx.shape[axis]);
        if (pairs && axis == 3) break;
        sweep.walks[axis - 1] = window_walk(pooling, Direction::Forward, axis - 1, {windows, swapped},
                                            scratch.take<Run>(dy.shape[axis]));
    }
    const auto* const taps = block.views[2].data<std::uint8_t>();
    const auto divisor = static_cast<T>(pooling.divisor_override != 0 ? pooling.divisor_override : pairs ? 2 : 1);
    const bool leaves_gaps = !std::equal(covered.begin(), covered.end(), dx.shape);
    for (std::int64_t plane = 0; plane < dx.shape[0]; ++plane) {
        const SweepData<T> data{.source = dy.data<T>() + plane * dy.strides[0],
                                .target = dx.data<T>() + plane * dx.strides[0],
                                .divisor = divisor,
                                .source_taps = taps == nullptr ? nullptr : taps + plane * dy.strides[0]};
        run_sweep(kernels<SweepKernels<T>>().spread, sweep, data);
        if (leaves_gaps) clear_uncovered(dx, covered, data.target, 1);
    }
}

}  // namespace

bool has_disjoint_windows(const PoolGeometry& pooling) {
    const auto lie_side_by_side = [](const PoolAxis& axis) {
        return !axis.uneven && axis.kernel == axis.stride && axis.extent() == axis.kernel && axis.pad_begin == 0;
    };
    const PoolAxis& width = pooling.axes[2];
    return std::ranges::all_of(pooling.axes, lie_side_by_side) && pooling.taps() <= most_taps &&
           (pooling.channels() > 1 || (width.kernel == 2 && !width.is_clipped()));
}

void spread_disjoint(const PoolGeometry& pooling, const Tensor& dy, const Tensor& taps, const Tensor& dx) {
    const bool pairs = pooling.channels() == 1;
    const auto scratch_size = [&](const BlockLengths& block) {
        Scratch scratch;
        for (int axis = 0; axis < (pairs ? 2 : 3); ++axis) scratch.take<Run>(block.sources[axis]);
        return scratch.bytes();
    };
    launch_blocks(
        pooling, Direction::Backward, {.whole_windows = true}, dy, dx, taps, scratch_size, [=](const Block& block) {
            visit_pooling_dtype(block.views[0].dtype, [&]<class T> { spread_block<T>(pooling, pairs, block); });
        });
}

}  // namespace tilegrad::detail
