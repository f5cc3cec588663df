// Vectors always run across elements that share their taps, so no lane is ever padded with a zero weight.
// Where an axis has such elements after it (the rest of the row, or the channels), they are used in place. Where it
// has too few, a group of lines is transposed into the workspace, and each lane then follows one line.
#include "tilegrad/ops/resize/pass.hpp"

#include <algorithm>
#include <bit>

#include "tilegrad/framework/simd/dispatch.hpp"

namespace tilegrad::detail {
namespace {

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

TapArithmetic arithmetic_of(const TapPass& pass) {
    if (pass.table.only_moves()) return TapArithmetic::Move;
    return pass.dtype == DType::Float64 ? TapArithmetic::Double : TapArithmetic::Single;
}

/// Runs narrow lines side by side, one in each lane.
class LinesInLanes {
public:
    LinesInLanes(const TapPass& pass, const Line& line, std::span<std::byte> workspace)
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
            for (std::int64_t i = 0; i < bundles * lanes_; ++i) {
                sources[i] = const_cast<std::byte*>(walk.line().source);
                targets[i] = walk.line().target;
                // Spare lanes repeat the last line.
                if (i + 1 < left) walk.advance();
            }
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
        const auto combine = kernels_.line_kernel(arithmetic_of(pass_), position_bytes);
        const TapRows taps = pass_.table.rows(pass_.dtype);
        const std::int64_t held = positions_held(bundles);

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
                transposer.to_columns(sources + i * lanes_, (inputs.begin - pass_.source_origin) * width_,
                                      inputs.size() * columns, before + i * kernels_.vector_bytes, column_bytes);
            }
            combine(taps, {before, after, position_bytes, position_bytes, position_bytes, inputs.begin,
                           Range{begin, begin + length}});
            for (std::int64_t i = 0; i < bundles; ++i) {
                transposer.to_rows(targets + i * lanes_, (begin - pass_.outputs.begin) * width_, length * columns,
                                   after + i * kernels_.vector_bytes, column_bytes);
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

}  // namespace

void run_pass(const TapPass& pass, const MemoryBox& source, const MemoryBox& target,
              std::span<std::byte> workspace) {
    LineWalk walk(pass, source, target);
    const Line& line = walk.line();
    if (walk.count() == 0 || line.width == 0) return;
    const ResizeKernels& level = kernels<ResizeKernels>();
    if (line.width < level.vector_bytes && line.source_step == line.width && line.target_step == line.width &&
        walk.count() > 1) {
        const LinesInLanes lanes(pass, line, workspace);
        if (lanes.fits()) return lanes.run(walk);
    }
    const auto combine = level.line_kernel(arithmetic_of(pass), line.width);
    const TapRows taps = pass.table.rows(pass.dtype);
    for (std::int64_t left = walk.count(); left > 0; --left, walk.advance()) combine(taps, line);
}

}  // namespace tilegrad::detail
