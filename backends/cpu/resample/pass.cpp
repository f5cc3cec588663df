// A pass takes one of four paths, by the elements that follow each position of its axis and so share their taps.
//
// - Enough for a vector (the rest of the row, or many channels): vectors run across them.
// - Fewer, and the block holds whole lines: vectors run along the line, by a LaneTable.
// - Fewer, where a LaneTable does not pay: lines are transposed in groups, so that each lane follows one line.
// - A single narrow line, or gaps between positions: one element at a time.
//
// All add an output's taps in the same order, and none multiplies by a padding zero.
#include "tilegrad/backends/cpu/resample/pass.hpp"

#include <algorithm>
#include <bit>

#include "tilegrad/backends/cpu/simd/dispatch.hpp"

namespace tilegrad::detail {
namespace {

constexpr std::int64_t cache_line = 64;
/// Rows that start or end inside a cache line are worth streaming only from this many bytes on.
constexpr std::int64_t min_streamed_width = 1024;

/// The lines of a pass, one after the other.
class LineWalk {
public:
    LineWalk(const TapPass& pass, const MemoryBox& source, const MemoryBox& target) {
        const auto size = static_cast<std::int64_t>(size_of(pass.dtype));
        line_ = {.source = source.data,
                 .target = target.data,
                 .source_step = source.strides[pass.axis] * size,
                 .target_step = target.strides[pass.axis] * size,
                 .width = size,
                 .source_origin = pass.source_origin,
                 .outputs = pass.outputs};
        for (int axis = static_cast<int>(target.shape.size()) - 1; axis >= 0; --axis) {
            const Loop loop{target.shape[axis], source.strides[axis] * size, target.strides[axis] * size};
            if (axis == pass.axis || loop.length == 1) continue;
            if (axis > pass.axis && loop.source_step == line_.width && loop.target_step == line_.width) {
                line_.width *= loop.length;
                continue;
            }
            count_ *= loop.length;
            if (!loops_.empty() && loops_.back().leads_to(loop)) {
                loops_.back().length *= loop.length;
            } else {
                loops_.push_back(loop);
            }
        }
    }

    std::int64_t count() const { return count_; }
    const Line& line() const { return line_; }

    void advance() {
        for (Loop& loop : loops_) {
            const std::int64_t steps = ++loop.position < loop.length ? 1 : 1 - loop.length;
            line_.source += steps * loop.source_step;
            line_.target += steps * loop.target_step;
            if (loop.position < loop.length) return;
            loop.position = 0;
        }
    }

    /// Steps over `count` lines, and notes where they start. The last is repeated to fill `slots`.
    template <class Source>
    void collect(std::int64_t count, std::int64_t slots, Source** sources, std::byte** targets) {
        for (std::int64_t i = 0; i < count; ++i, advance()) {
            sources[i] = const_cast<std::byte*>(line_.source);
            targets[i] = line_.target;
        }
        std::fill(sources + count, sources + slots, sources[count - 1]);
        std::fill(targets + count, targets + slots, targets[count - 1]);
    }

private:
    struct Loop {
        std::int64_t length;
        std::int64_t source_step;
        std::int64_t target_step;
        std::int64_t position = 0;

        bool leads_to(const Loop& outer) const {
            return outer.source_step == length * source_step && outer.target_step == length * target_step;
        }
    };

    Line line_{};
    SmallVector<Loop> loops_;  ///< The innermost first.
    std::int64_t count_ = 1;
};

/// Runs narrow lines side by side, one in each lane.
class TransposedLines {
public:
    TransposedLines(const TapPass& pass, const Line& line, std::span<std::byte> workspace)
        : pass_(pass),
          workspace_(workspace),
          width_(line.width),
          // A move may take neighbouring elements for one.
          element_(pass.table.only_moves() ? std::min<std::int64_t>(width_ & -width_, 8)
                                           : static_cast<std::int64_t>(size_of(pass.dtype))),
          lanes_(kernels_.vector_bytes / element_) {}

    /// Whether the workspace holds the longest window, and enough more for whole squares.
    bool fits(std::int64_t bundles = 1) const {
        return positions_held(bundles) >= bundles * (pass_.table.longest_reach(1) + 16 / width_) + 1;
    }

    void run(LineWalk& walk) const {
        // Several vectors for each tap hide the latency of the sums, and share the cost of reading the table.
        std::int64_t bundles = std::max<std::int64_t>(max_bundles * element_ / width_, 1);
        while (!fits(bundles)) --bundles;
        for (std::int64_t left = walk.count(); left > 0; left -= bundles * lanes_) {
            bundles = std::min(bundles, ceil_div(left, lanes_));
            std::byte* sources[max_bundles * max_lanes];
            std::byte* targets[max_bundles * max_lanes];
            walk.collect(std::min(left, bundles * lanes_), bundles * lanes_, sources, targets);
            run_group(sources, targets, bundles);
        }
    }

private:
    static constexpr std::int64_t max_bundles = 4;
    static constexpr std::int64_t max_lanes = 64;

    /// The positions, of input and output together, that the workspace holds for `bundles` times `lanes_` lines.
    std::int64_t positions_held(std::int64_t bundles) const {
        return std::ssize(workspace_) / (width_ * lanes_ * bundles);
    }

    void run_group(std::byte* const* sources, std::byte* const* targets, std::int64_t bundles) const {
        const auto& transposer = kernels_.transposers[std::countr_zero(static_cast<unsigned>(element_))];
        const std::int64_t columns = width_ / element_;
        const std::int64_t column_bytes = bundles * kernels_.vector_bytes;
        const std::int64_t position_bytes = columns * column_bytes;
        const auto combine = kernels_.line_kernel(pass_.table.arithmetic(), position_bytes);
        const TapRows taps = pass_.table.rows();
        const std::int64_t held = positions_held(bundles);

        const auto bundle_of = [&](std::byte* const* lines, std::int64_t i, Range positions, std::int64_t origin,
                                   std::byte* vectors) {
            const std::int64_t offset = (positions.begin - origin) * width_;
            std::byte* const* rows = lines + i * lanes_;
            // The processor cannot foresee so many short rows, so the next group is fetched as one run.
            const std::byte* ahead = rows[0] + (lines[1] - lines[0]) * bundles * lanes_ + offset * lanes_;
            return Bundle{rows,         offset, positions.size() * columns, vectors + i * kernels_.vector_bytes,
                          column_bytes, ahead};
        };

        std::int64_t length = held;
        for (std::int64_t begin = pass_.outputs.begin; begin < pass_.outputs.end; begin += length) {
            length = std::min(length, pass_.outputs.end - begin);
            Range inputs = pass_.table.reach({begin, begin + length});
            while (inputs.size() + length > held) {
                length = std::max<std::int64_t>(length * held / (inputs.size() + length), 1);
                if (length > 16) length -= length % 16;
                inputs = pass_.table.reach({begin, begin + length});
            }
            std::byte* before = workspace_.data();
            std::byte* after = before + inputs.size() * position_bytes;
            for (std::int64_t i = 0; i < bundles; ++i) {
                transposer.to_columns(bundle_of(sources, i, inputs, pass_.source_origin, before));
            }
            combine(taps, {before, after, position_bytes, position_bytes, position_bytes, inputs.begin,
                           Range{begin, begin + length}});
            for (std::int64_t i = 0; i < bundles; ++i) {
                transposer.to_rows(bundle_of(targets, i, {begin, begin + length}, pass_.outputs.begin, after));
            }
        }
    }

    const ResizeKernels& kernels_ = kernels<ResizeKernels>();
    const TapPass& pass_;
    std::span<std::byte> workspace_;
    std::int64_t width_;
    std::int64_t element_;
    std::int64_t lanes_;
};

/// Runs whole narrow lines by a lane table.
void run_along_lanes(ResizeKernels::LaneKernel kernel, const LaneSteps& steps, LineWalk& walk, Lookahead later) {
    for (std::int64_t left = walk.count(); left > 0; left -= LineGroup::size) {
        LineGroup lines;
        walk.collect(std::min<std::int64_t>(left, LineGroup::size), LineGroup::size, lines.sources, lines.targets);
        kernel(steps, lines, later);
    }
}

/// Runs a wide line, and writes its whole cache lines past the caches.
void run_streamed(const TapRows& taps, TapArithmetic arithmetic, const Line& line) {
    const auto run = [&](Range outputs, std::int64_t begin, std::int64_t end, bool streams) {
        Line part = line;
        part.source += begin;
        part.target += (outputs.begin - line.outputs.begin) * line.target_step + begin;
        part.width = end - begin;
        part.outputs = outputs;
        part.streams = streams;
        kernels<ResizeKernels>().line_kernel(arithmetic, part.width)(taps, part);
    };
    const auto address = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(line.target) % cache_line);
    if ((address | line.target_step | line.width) % cache_line == 0) return run(line.outputs, 0, line.width, true);
    if (line.width < min_streamed_width) return run(line.outputs, 0, line.width, false);

    // The ends of a row share their cache lines with other rows. Each is at least a vector long.
    for (std::int64_t i = 0; i < line.outputs.size(); ++i) {
        const Range output{line.outputs.begin + i, line.outputs.begin + i + 1};
        const std::int64_t start = address + i * line.target_step;
        const std::int64_t begin = round_up(start, cache_line) - start + cache_line;
        const std::int64_t end = (start + line.width) / cache_line * cache_line - start - cache_line;
        for (const std::int64_t at : {std::int64_t{0}, cache_line, line.width - cache_line, line.width}) {
            __builtin_prefetch(line.target + (i + 1) * line.target_step + at, 1);
        }
        run(output, 0, begin, false);
        run(output, begin, end, true);
        run(output, end, line.width, false);
    }
}

}  // namespace

void run_pass(const TapPass& pass, const MemoryBox& source, const MemoryBox& target,
              std::span<std::byte> workspace) {
    LineWalk walk(pass, source, target);
    const Line& line = walk.line();
    if (walk.count() == 0 || line.width == 0) return;
    const ResizeKernels& level = kernels<ResizeKernels>();
    const TapArithmetic arithmetic = pass.table.arithmetic();
    if (line.width < level.vector_bytes && line.source_step == line.width && line.target_step == line.width &&
        walk.count() > 1) {
        const auto size = static_cast<std::int64_t>(size_of(pass.dtype));
        if (pass.lane_table != nullptr && pass.lane_table->is_for(line.width / size, size) &&
            line.outputs.size() == pass.table.outputs()) {
            return run_along_lanes(level.lane_kernel(arithmetic, size), pass.lane_table->steps(), walk, pass.later);
        }
        const TransposedLines transposed(pass, line, workspace);
        if (transposed.fits()) return transposed.run(walk);
    }
    const TapRows taps = pass.table.rows();
    if (pass.streams) {
        for (auto left = walk.count(); left > 0; --left, walk.advance()) run_streamed(taps, arithmetic, line);
        return level.end_stream();
    }
    const auto combine = level.line_kernel(arithmetic, line.width);
    for (auto left = walk.count(); left > 0; --left, walk.advance()) combine(taps, line);
}

}  // namespace tilegrad::detail
