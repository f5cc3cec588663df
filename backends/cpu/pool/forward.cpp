// Folds windows into means and maxima, a block at a time.
#include <algorithm>
#include <cmath>
#include <limits>

#include "tilegrad/backends/cpu/pool/blocks.hpp"
#include "tilegrad/backends/cpu/pool/kernels.hpp"
#include "tilegrad/backends/cpu/simd/dispatch.hpp"

namespace tilegrad::detail {
namespace {

constexpr auto forward = Direction::Forward;

/// The folded columns of a strip of rows should stay in the first-level cache.
constexpr std::int64_t strip_elements = 2048;

Strategy choose_strategy(const PoolGeometry& pooling) {
    const PoolAxis& width = pooling.axes[2];
    const std::int64_t channels = pooling.channels();
    const double taps = pooling.most_sources(forward);
    const auto columns = static_cast<double>(width.most_sources(forward));
    const double rows = taps / columns;
    const double separable_taps = rows * static_cast<double>(width.stride) + columns;
    const bool overlaps_much = rows > 1 && taps > 1.5 * separable_taps;

    if (width.uneven || (channels > 1 && width.stride > 1) || channels >= very_wide_channels) {
        return {.separable = overlaps_much || (rows > 1 && taps > 4 && channels < wide_channels)};
    }
    // Only a copy in scratch has padding to read, and scattered loads are best done on rows that are already
    // folded.
    return {.flat = true, .separable = overlaps_much || width.is_clipped() || (rows > 1 && width.stride > 2)};
}

template <class T>
struct ForwardBuffers {
    std::int64_t line_length;  ///< The elements in one row of folded columns.
    std::int64_t strip;        ///< The rows that `lines` holds.
    std::span<Run> runs[3];
    std::span<Run> line_runs;
    std::span<T> lines;
    std::span<T> tags;
    std::span<T> weights;

    ForwardBuffers(const PoolGeometry& pooling, Strategy strategy, PoolPass pass, const BlockLengths& block,
                   Scratch& scratch)
        : line_length(block.channels *
                      (strategy.flat ? pooling.axes[2].span(forward, block.targets[2]) : block.sources[2])),
          strip(std::clamp<std::int64_t>(strip_elements / line_length, 1, block.targets[1])) {
        for (int axis = 0; axis < (strategy.flat ? 2 : 3); ++axis)
            runs[axis] = scratch.take<Run>(block.targets[axis]);
        if (!strategy.separable) return;
        // Rounded up, so that a shorter block never needs more.
        const std::int64_t room = std::min(std::max(strip_elements, line_length), block.targets[1] * line_length);
        line_runs = scratch.take<Run>(block.targets[1]);
        lines = scratch.take<T>(room);
        if (pass == PoolPass::MaxWithTaps) tags = scratch.take<T>(room);
        if (pass == PoolPass::Mean && strategy.flat && !pooling.axes[2].has_equal_weights()) {
            weights = scratch.take<T>(block.targets[2] * block.channels);
        }
    }
};

/// How a sum becomes a mean. A product is quicker than a quotient, and as exact for a power of two.
template <class T>
SweepData<T> mean_of_sum(const PoolGeometry& pooling) {
    const double divisor = common_divisor(pooling);
    int exponent = 0;
    if (std::frexp(divisor, &exponent) == 0.5) return {.divisor = static_cast<T>(divisor)};
    return {.divisor = pooling.divisor_override != 0 ? static_cast<T>(divisor) : 1, .divides = true};
}

template <class T>
class ForwardBlock {
public:
    ForwardBlock(const PoolGeometry& pooling, Strategy strategy, PoolPass pass, const Block& block)
        : block_(block),
          scratch_(block.scratch),
          buffers_(pooling, strategy, pass, {pooling, forward, block.views[1].shape}, scratch_),
          channels_(block.ranges[4].size()),
          fold_(pass == PoolPass::Mean ? kernels<SweepKernels<T>>().sum : kernels<SweepKernels<T>>().max),
          data_(pass == PoolPass::Mean ? mean_of_sum<T>(pooling) : SweepData<T>{}),
          sweep_{.elements = {channels_}} {
        for (int axis = 0; axis < (strategy.flat ? 2 : 3); ++axis) {
            sweep_.walks[axis] = window_walk(pooling, forward, axis, block, buffers_.runs[axis]);
        }
        if (strategy.flat) run_along_rows(pooling, strategy.separable);
        for (std::int32_t row = 0; row < std::ssize(buffers_.line_runs); ++row) {
            buffers_.line_runs[row] = {.first = row,
                                       .weight = pass == PoolPass::Mean ? buffers_.runs[1][row].weight : 1};
        }
        link_runs(buffers_.line_runs, 1);
        if (strategy.flat && strategy.separable) {
            std::ranges::fill(buffers_.lines, pass == PoolPass::Mean ? 0 : -std::numeric_limits<T>::infinity());
            std::ranges::fill(buffers_.tags, padding_tag);
        }
    }

    void run() {
        const View& x = block_.views[0];
        const View& y = block_.views[1];
        auto* const taps = block_.views[2].data<std::uint8_t>();
        for (std::int64_t plane = 0; plane < y.shape[0]; ++plane) {
            data_.source = x.data<T>() + plane * x.strides[0];
            data_.target = y.data<T>() + plane * y.strides[0];
            if (taps != nullptr) data_.target_taps = taps + plane * y.strides[0];
            if (buffers_.lines.empty()) {
                run_sweep<T>(fold_, sweep_, data_);
                continue;
            }
            for (std::int64_t slice = 0; slice < y.shape[1]; ++slice) {
                for (std::int64_t row = 0; row < y.shape[2]; row += buffers_.strip) {
                    fold_strip(slice, {row, std::min(row + buffers_.strip, y.shape[2])});
                }
            }
        }
    }

private:
    /// Makes a whole row one target, whose windows all have every tap.
    void run_along_rows(const PoolGeometry& pooling, bool padded) {
        const PoolAxis& width = pooling.axes[2];
        const Range columns = block_.ranges[3];
        row_taps_.count = static_cast<std::int32_t>(width.kernel);
        if (buffers_.weights.empty()) {
            row_taps_.weight = window_weight(pooling, 2, 0);
        } else {
            list_column_weights(pooling, columns, channels_, buffers_.weights);
            data_.weights = buffers_.weights.data();
        }
        sweep_.walks[2] = {.runs = &row_taps_, .source_stride = channels_, .step = width.dilation, .tag_step = 1};
        sweep_.elements.length = columns.size() * channels_;
        sweep_.elements.source_spacing = width.stride;
        if (padded) leading_padding_ = (block_.views[0].origin[3] - width.start(columns.begin)) * channels_;
    }

    /// Folds the columns of some rows of windows into lines, then the lines into the targets.
    void fold_strip(std::int64_t slice, Range rows) {
        const auto& [depth, height, width] = sweep_.walks;
        Sweep columns{.walks = {depth, height, no_walk}, .elements = {block_.views[0].shape[3] * channels_}};
        columns.walks[0].runs += slice;
        columns.walks[0].targets = 1;
        columns.walks[1].runs += rows.begin;
        columns.walks[1].targets = rows.size();
        columns.walks[1].target_stride = buffers_.line_length;
        run_sweep<T>(fold_, columns,
                     {.source = data_.source,
                      .target = buffers_.lines.data() + leading_padding_,
                      .target_tags = buffers_.tags.empty() ? nullptr : buffers_.tags.data() + leading_padding_});

        const Run slice_weight{.weight = depth.runs[slice].weight};
        const Walk lines{.runs = &buffers_.line_runs[rows.begin],
                         .targets = rows.size(),
                         .source_stride = buffers_.line_length,
                         .target_stride = height.target_stride,
                         .origin = rows.begin};
        const Sweep across{{{.runs = &slice_weight}, lines, width}, sweep_.elements};
        SweepData<T> data = data_;
        const std::int64_t start = slice * depth.target_stride + rows.begin * height.target_stride;
        data.source = buffers_.lines.data();
        data.source_tags = buffers_.tags.data();
        data.target += start;
        if (data.target_taps != nullptr) data.target_taps += start;
        run_sweep<T>(fold_, across, data);
    }

    const Block& block_;
    Scratch scratch_;
    ForwardBuffers<T> buffers_;
    std::int64_t channels_;
    Fold<T> fold_;
    SweepData<T> data_;
    Sweep sweep_;
    Run row_taps_;
    std::int64_t leading_padding_ = 0;
};

template <class T>
ScratchSize scratch_size(const PoolGeometry& pooling, Strategy strategy, PoolPass pass) {
    return [&pooling, strategy, pass](const BlockLengths& block) {
        Scratch scratch;
        const ForwardBuffers<T> buffers(pooling, strategy, pass, block, scratch);
        return scratch.bytes();
    };
}

}  // namespace

bool can_sweep(const PoolGeometry& pooling, PoolPass pass, DType dtype) {
    if (pass == PoolPass::MaxWithTaps && pooling.taps() > max_tagged_taps) return false;
    const ScratchSize scratch =
        (dtype == DType::Float32 ? scratch_size<float> : scratch_size<double>)(pooling, choose_strategy(pooling),
                                                                               pass);
    return fits_any_tile(pooling, forward, dtype, scratch) &&
           std::ranges::none_of(pooling.axes, &PoolAxis::has_empty_window);
}

void sweep_windows(const PoolGeometry& pooling, PoolPass pass, const Tensor& x, const Tensor& y,
                   const Tensor& taps) {
    const Strategy strategy = choose_strategy(pooling);
    visit_pooling_dtype(x.dtype(), [&]<class T> {
        launch_blocks(pooling, forward, strategy, x, y, taps, scratch_size<T>(pooling, strategy, pass),
                      [=](const Block& block) { ForwardBlock<T>(pooling, strategy, pass, block).run(); });
    });
}

}  // namespace tilegrad::detail
