// What the forward and backward kernels share: how their work is cut into blocks, and a block's tables.
#pragma once

#include <algorithm>

#include "tilegrad/backends/cpu/pool/sweep.hpp"
#include "tilegrad/backends/cpu/tiles/scratch.hpp"
#include "tilegrad/framework/primitives/pool.hpp"

namespace tilegrad::detail {

/// From this many channels on, they fill vectors by themselves.
inline constexpr std::int64_t wide_channels = 8;
/// From this many on, a pixel is worth a loop of its own.
inline constexpr std::int64_t very_wide_channels = 32;

/// How the blocks of one call are swept. It follows from the shapes alone, so that bits do not depend on the tiles.
struct Strategy {
    bool flat = false;           ///< Vectors run along whole rows, not along the channels of one pixel.
    bool separable = false;      ///< Rows and columns are folded in turn, through scratch.
    bool whole_windows = false;  ///< Backward only: blocks hold whole windows, which do not overlap.
    bool scatters = false;       ///< Backward only: no sweep, but each source is added to its one target.
};

/// The lengths of a block of targets, and upper bounds for those of its sources.
struct BlockLengths {
    std::array<std::int64_t, 3> targets;
    std::array<std::int64_t, 3> sources;
    std::int64_t channels;

    /// `lengths` has one entry per axis of the space.
    BlockLengths(const PoolGeometry& pooling, Direction direction, const std::int64_t* lengths);
};

/// The bytes of scratch for a block.
using ScratchSize = std::function<std::size_t(const BlockLengths&)>;

/// Whether a tile of 64 KiB holds the block of a single target.
bool fits_any_tile(const PoolGeometry& pooling, Direction direction, DType dtype, const ScratchSize& scratch);

/// Runs `kernel` on blocks of targets. Its views are `source`, `target` and `taps`, with the axes of `by_axes`.
/// The tap numbers, if there are any, belong to the pooled side.
void launch_blocks(const PoolGeometry& pooling, Direction direction, Strategy strategy, const Tensor& source,
                   const Tensor& target, const Tensor& taps, const ScratchSize& scratch, const Kernel& kernel);

/// The walk along `axis` (0 to 2) from a block's sources to its targets. Fills `runs`, one per target.
Walk window_walk(const PoolGeometry& pooling, Direction direction, int axis, const Block& block,
                 std::span<Run> runs);

/// The factor of `window` along `axis` in the divisor of a mean.
float window_weight(const PoolGeometry& pooling, int axis, std::int64_t window);
/// The divisor of every mean, or 0 if they differ.
double common_divisor(const PoolGeometry& pooling);

/// Sets `weights` to `window_weight` for the windows in `columns`, each `channels` times.
template <class T>
void list_column_weights(const PoolGeometry& pooling, Range columns, std::int64_t channels, std::span<T> weights) {
    for (std::int64_t i = 0; i < columns.size(); ++i) {
        std::fill_n(&weights[i * channels], channels, window_weight(pooling, 2, columns.begin + i));
    }
}

/// Zeros the part of the box of `view` that starts at `target` and spans the axes from `axis` on.
template <class T>
void clear_box(const View& view, T* target, int axis) {
    std::int64_t run = 1;
    int outer = view.rank - 1;
    while (outer >= axis && (view.strides[outer] == run || view.shape[outer] == 1)) run *= view.shape[outer--];
    if (outer < axis) {
        std::fill_n(target, run, 0);
        return;
    }
    for (std::int64_t i = 0; i < view.shape[axis]; ++i) clear_box(view, target + i * view.strides[axis], axis + 1);
}

/// The walk of an axis that a sweep does not have: one target with one source.
inline constexpr Run single_source;
inline constexpr Walk no_walk{.runs = &single_source};

}  // namespace tilegrad::detail
