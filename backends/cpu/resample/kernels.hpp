// The inner loops of resize. Plain data only, since they are compiled once per instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilegrad/backends/cpu/tiles/lookahead.hpp"
#include "tilegrad/framework/primitives/taps.hpp"

namespace tilegrad::detail {

/// One line along the resized axis. Each position of it holds `width` bytes, which all get the same taps.
struct Line {
    const std::byte* source;  ///< The input at position `source_origin`.
    std::byte* target;        ///< The output at position `outputs.begin`.
    std::int64_t source_step;
    std::int64_t target_step;
    std::int64_t width;
    std::int64_t source_origin;
    Range outputs;
    bool streams = false;  ///< Use non-temporal stores: whole cache lines only, and `end_stream` must follow.
};

/// As many rows as a vector has lanes, and the vectors that hold their columns.
struct Bundle {
    std::byte* const* rows;
    std::int64_t offset;  ///< Where the columns start in each row, in bytes.
    std::int64_t columns;
    std::byte* vectors;
    std::int64_t vector_step;
    const std::byte* ahead;  ///< A hint: memory that is needed soon, as much as the bundle holds.
};

/// A LaneTable: vector i of a line has the steps from `starts[i]` up to `starts[i + 1]`. The last vector ends with
/// the line, so it may overlap the one before.
struct LaneSteps {
    struct Step {
        std::int32_t offset;  ///< Of the vector of inputs, in bytes.
        bool has_idle_lanes;
    };

    const std::int32_t* starts;
    const Step* steps;
    const std::byte* vectors;  ///< Three for each step: the permutation, the weights, and a mask of the busy lanes.
    std::int64_t line_bytes;
};

/// The lines that share one walk over a LaneTable.
struct LineGroup {
    static constexpr int size = 8;

    const std::byte* sources[size];
    std::byte* targets[size];
};

struct ResizeKernels {
    using LineKernel = void (*)(const TapRows& taps, const Line& line);
    using LaneKernel = void (*)(const LaneSteps& table, const LineGroup& lines, Lookahead& later);

    struct Transposer {
        void (*to_columns)(const Bundle& bundle);
        void (*to_rows)(const Bundle& bundle);
    };

    std::int64_t vector_bytes;
    /// The kernel for lines of this width. All of them give an element the same bits.
    LineKernel (*line_kernel)(TapArithmetic arithmetic, std::int64_t width);
    /// The kernel for lane tables of such elements. It is null if this level cannot permute at run time.
    LaneKernel (*lane_kernel)(TapArithmetic arithmetic, std::int64_t element_bytes);
    /// For elements of 1, 2, 4 and 8 bytes.
    Transposer transposers[4];
    void (*end_stream)();
    /// The source may be the last quarter of the target.
    void (*from_bytes)(const std::uint8_t* source, float* target, std::int64_t count);
    /// The target may be the first quarter of the source.
    void (*to_bytes)(const float* source, std::uint8_t* target, std::int64_t count, ByteRounding rounding);
};

}  // namespace tilegrad::detail
