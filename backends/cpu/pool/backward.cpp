// Spreads the gradient of means over their windows, and routes that of maxima to the winners, a block at a time.
#include <algorithm>

#include "tilegrad/backends/cpu/pool/blocks.hpp"
#include "tilegrad/backends/cpu/pool/kernels.hpp"
#include "tilegrad/backends/cpu/simd/dispatch.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

constexpr auto backward = Direction::Backward;

/// Up to this many windows over one input, it reads them all in one sweep.
constexpr double few_windows = 9;
/// Beyond this many, it is quicker to send each gradient to its winner than to search the windows.
constexpr double most_searched_windows = 49;
/// A flat row has zeros between its sources, which pays up to this kernel length.
constexpr std::int64_t longest_flat_kernel = 64;

Strategy choose_mean_strategy(const PoolGeometry& pooling) {
    const PoolAxis& width = pooling.axes[2];
    const std::int64_t channels = pooling.channels();
    if (width.uneven && channels < wide_channels) return {.separable = true, .scatters = true};
    const bool flat = !width.uneven && width.kernel <= longest_flat_kernel &&
                      (channels == 1 || (width.stride == 1 && channels < very_wide_channels));
    const bool has_rows = pooling.axes[0].kernel > 1 || pooling.axes[1].kernel > 1;
    return {.flat = flat,
            .separable =
                has_rows && (flat || channels < wide_channels || pooling.most_sources(backward) > few_windows)};
}

/// The sweep from a block's sources to its targets. A flat one is left without its walk along the rows.
Sweep window_sweep(const PoolGeometry& pooling, Strategy strategy, const Block& block,
                   const std::span<Run> (&runs)[3]) {
    Sweep sweep{.walks = {no_walk, no_walk, no_walk}, .elements = {block.ranges[4].size()}};
    for (int axis = 0; axis < (strategy.flat ? 2 : 3); ++axis) {
        sweep.walks[axis] = window_walk(pooling, backward, axis, block, runs[axis]);
    }

    return sweep;
}

template <class T>
struct SpreadBuffers {
    bool divides_first;
    std::int64_t line_length;  ///< The elements in one row of `shares`.
    std::span<Run> runs[3];
    std::span<Run> copy_runs[3];
    std::span<Range> windows;  ///< The columns of the block that each uneven window holds.
    std::span<T> weights;
    std::span<T> shares;  ///< The sources over their divisors. Flat rows have zeros around and between them.
    std::span<T> rows;    ///< The shares, spread along the rows only.

    SpreadBuffers(const PoolGeometry& pooling, Strategy strategy, const BlockLengths& block, Scratch& scratch) {
        const std::int64_t source_rows = block.sources[0] * block.sources[1];
        divides_first = strategy.flat || (common_divisor(pooling) == 0 && !strategy.scatters);
        line_length =
            block.channels * (strategy.flat ? block.targets[2] + pooling.axes[2].extent() - 1 : block.sources[2]);
        for (int axis = 0; axis < (strategy.flat ? 2 : 3); ++axis) {
            runs[axis] = scratch.take<Run>(block.targets[axis]);
            if (divides_first || strategy.separable) copy_runs[axis] = scratch.take<Run>(block.sources[axis]);
        }
        if (strategy.scatters) windows = scratch.take<Range>(block.sources[2]);
        if (strategy.flat) weights = scratch.take<T>(block.sources[2] * block.channels);
        if (divides_first) shares = scratch.take<T>(source_rows * line_length);
        if (strategy.separable) rows = scratch.take<T>(source_rows * block.targets[2] * block.channels);
    }
};

/// Up to three sweeps: divide the sources, spread them along the rows, and spread the rows.
template <class T>
class SpreadBlock {
public:
    SpreadBlock(const PoolGeometry& pooling, Strategy strategy, const Block& block)
        : block_(block),
          dy_(block.views[0]),
          scratch_(block.scratch),
          buffers_(pooling, strategy, {pooling, backward, block.views[1].shape}, scratch_),
          channels_(block.ranges[4].size()),
          divisor_(static_cast<T>(common_divisor(pooling))),
          spread_(window_sweep(pooling, strategy, block, buffers_.runs)) {
        if (buffers_.divides_first) plan_division(pooling, strategy);
        if (strategy.separable) plan_rows(pooling);
        if (strategy.scatters) plan_uneven_rows(pooling);
    }

    void run() const {
        const Fold<T> sum = kernels<SweepKernels<T>>().sum;
        const View& dx = block_.views[1];
        for (std::int64_t plane = 0; plane < dx.shape[0]; ++plane) {
            SweepData<T> data{dy_.data<T>() + plane * dy_.strides[0], nullptr, divisor_};
            if (buffers_.divides_first) {
                run_sweep<T>(sum, divide_,
                             {.source = data.source,
                              .target = buffers_.shares.data() + leading_zeros_,
                              .divisor = divisor_ == 0 ? 1 : divisor_,
                              .divides = divisor_ == 0,
                              .weights = buffers_.weights.data()});
                data = {buffers_.shares.data()};
            }
            if (!buffers_.windows.empty()) {
                add_uneven_rows(data.source);
                data = {buffers_.rows.data()};
            } else if (!buffers_.rows.empty()) {
                run_sweep<T>(sum, along_rows_, {data.source, buffers_.rows.data(), data.divisor});
                data = {buffers_.rows.data()};
            }
            data.target = dx.data<T>() + plane * dx.strides[0];
            run_sweep<T>(sum, spread_, data);
        }
    }

private:
    /// The walk that takes each position of the source box to the same one in a buffer.
    Walk copy_walk(const PoolGeometry& pooling, int axis, std::int64_t target_stride) const {
        const std::span<Run> runs = buffers_.copy_runs[axis].first(dy_.shape[axis + 1]);
        for (std::int32_t i = 0; i < std::ssize(runs); ++i) {
            runs[i] = {.first = i, .weight = window_weight(pooling, axis, dy_.origin[axis + 1] + i)};
        }
        link_runs(runs, 1);
        return {runs.data(), std::ssize(runs), spread_.walks[axis].source_stride, target_stride};
    }

    /// The sweep that keeps the rows of the sources, and writes them `length` elements apart. `spread_` then reads
    /// those.
    Sweep into_rows_of(const PoolGeometry& pooling, std::int64_t length) {
        Sweep sweep = spread_;
        for (int axis = 1; axis >= 0; --axis) {
            sweep.walks[axis] = copy_walk(pooling, axis, length);
            spread_.walks[axis].source_stride = length;
            length *= dy_.shape[axis + 1];
        }
        return sweep;
    }

    void plan_division(const PoolGeometry& pooling, Strategy strategy) {
        divide_ = into_rows_of(pooling, buffers_.line_length);

        if (!strategy.flat) {
            divide_.walks[2] = copy_walk(pooling, 2, channels_);
            spread_.walks[2].source_stride = channels_;
            return;
        }
        divide_.elements.length = dy_.shape[3] * channels_;
        list_column_weights(pooling, {dy_.origin[3], dy_.origin[3] + dy_.shape[3]}, channels_, buffers_.weights);

        // With the sources as far apart as their windows, the transpose is a plain window sum.
        const PoolAxis& width = pooling.axes[2];
        const Range columns = block_.ranges[3];
        std::ranges::fill(buffers_.shares, 0);
        divide_.elements.target_spacing = width.stride;
        if (dy_.shape[3] > 0)
            leading_zeros_ = (width.start(dy_.origin[3]) + width.extent() - 1 - columns.begin) * channels_;
        row_taps_.count = static_cast<std::int32_t>(width.kernel);
        spread_.walks[2] = {.runs = &row_taps_, .source_stride = channels_, .step = width.dilation};
        spread_.elements.length = columns.size() * channels_;
    }

    void plan_rows(const PoolGeometry& pooling) {
        const std::int64_t length = block_.ranges[3].size() * channels_;
        along_rows_ = into_rows_of(pooling, length);
        spread_.walks[2] = no_walk;
        spread_.elements.length = length;
    }

    void plan_uneven_rows(const PoolGeometry& pooling) {
        const Range columns = block_.ranges[3];
        for (std::int64_t i = 0; i < dy_.shape[3]; ++i) {
            const Sources window = pooling.axes[2].sources(Direction::Forward, dy_.origin[3] + i);
            buffers_.windows[i] = {std::max(window.first, columns.begin) - columns.begin,
                                   std::min(window.first + window.count, columns.end) - columns.begin};
            buffers_.copy_runs[2][i].weight = static_cast<float>(window.count);
        }
    }

    /// Uneven windows form no lines to sweep, so each adds its share to the columns that it holds.
    void add_uneven_rows(const T* dy) const {
        std::ranges::fill(buffers_.rows, 0);
        T* target = buffers_.rows.data();
        for (std::int64_t slice = 0; slice < dy_.shape[1]; ++slice) {
            for (std::int64_t row = 0; row < dy_.shape[2]; ++row, target += spread_.elements.length) {
                const T* const values = dy + slice * dy_.strides[1] + row * dy_.strides[2];
                const T weight = T{buffers_.copy_runs[0][slice].weight} * buffers_.copy_runs[1][row].weight;
                for (std::int64_t i = 0; i < dy_.shape[3] * channels_; ++i) {
                    const std::int64_t window = channels_ == 1 ? i : i / channels_;
                    const T share = values[i] / (weight * buffers_.copy_runs[2][window].weight);
                    const auto [begin, end] = buffers_.windows[window];
                    for (auto column = begin; column < end; ++column)
                        target[(column - window) * channels_ + i] += share;
                }
            }
        }
    }

    const Block& block_;
    const View& dy_;
    Scratch scratch_;
    SpreadBuffers<T> buffers_;
    std::int64_t channels_;
    T divisor_;
    Sweep spread_;
    Sweep divide_;
    Sweep along_rows_;
    Run row_taps_;
    std::int64_t leading_zeros_ = 0;
};

template <class T>
void spread_by_sweeps(const PoolGeometry& pooling, const Tensor& dy, const Tensor& dx) {
    const Strategy strategy = choose_mean_strategy(pooling);
    const auto scratch_size = [&](const BlockLengths& block) {
        Scratch scratch;
        const SpreadBuffers<T> buffers(pooling, strategy, block, scratch);
        return scratch.bytes();
    };
    if (!fits_any_tile(pooling, backward, dy.dtype(), scratch_size)) return staged_means(pooling, backward, dy, dx);
    launch_blocks(pooling, backward, strategy, dy, dx, {}, scratch_size,
                  [=](const Block& block) { SpreadBlock<T>(pooling, strategy, block).run(); });
}

/// Each input gathers from the windows that hold it.
template <class T>
void gather_from_windows(const PoolGeometry& pooling, const Block& block) {
    const View& dy = block.views[0];
    const View& dx = block.views[1];
    Scratch scratch(block.scratch);
    const std::span<Run> runs[] = {scratch.take<Run>(dx.shape[1]), scratch.take<Run>(dx.shape[2]),
                                   scratch.take<Run>(dx.shape[3])};
    const Sweep sweep = window_sweep(pooling, {}, block, runs);
    for (std::int64_t plane = 0; plane < dx.shape[0]; ++plane) {
        const SweepData<T> data{.source = dy.data<T>() + plane * dy.strides[0],
                                .target = dx.data<T>() + plane * dx.strides[0],
                                .source_taps = block.views[2].data<std::uint8_t>() + plane * dy.strides[0]};
        run_sweep(kernels<SweepKernels<T>>().route, sweep, data);
    }
}

}  // namespace

void spread_means(const PoolGeometry& pooling, const Tensor& dy, const Tensor& dx) {
    if (has_disjoint_windows(pooling)) return spread_disjoint(pooling, dy, {}, dx);
    visit_pooling_dtype(dy.dtype(), [&]<class T> { spread_by_sweeps<T>(pooling, dy, dx); });
}

void route_to_winners(const PoolGeometry& pooling, const Tensor& dy, const Tensor& winners, const Tensor& dx) {
    if (winners.dtype() == DType::Int64) {
        const Layout layout = pooling.layout;
        return submit(pooling.op, primitive::Index{primitive::Index::Kind::Add, 0},
                      {by_positions(dy, layout), by_positions(winners, layout)}, {by_positions(dx, layout)});
    }
    if (has_disjoint_windows(pooling)) return spread_disjoint(pooling, dy, winners, dx);
    const bool is_uneven = std::ranges::any_of(pooling.axes, &PoolAxis::uneven);
    const Strategy strategy{.scatters = is_uneven || pooling.channels() < wide_channels};
    const bool searches_too_many = !strategy.scatters && pooling.most_sources(backward) > most_searched_windows;
    const auto scratch_size = [&](const BlockLengths& block) {
        if (strategy.scatters) return scatter_scratch(block.sources[2] * block.channels);
        Scratch scratch;
        for (const std::int64_t targets : block.targets) scratch.take<Run>(targets);
        return scratch.bytes();
    };
    if (searches_too_many || !fits_any_tile(pooling, backward, dy.dtype(), scratch_size)) {
        const Tensor positions = new_tensor_like(winners, DType::Int64);
        tap_positions(pooling, winners, positions);
        return route_to_winners(pooling, dy, positions, dx);
    }
    visit_pooling_dtype(dy.dtype(), [&]<class T> {
        launch_blocks(pooling, backward, strategy, dy, dx, winners, scratch_size, [=](const Block& block) {
            strategy.scatters ? scatter_to_taps(pooling, block) : gather_from_windows<T>(pooling, block);
        });
    });
}

}  // namespace tilegrad::detail
