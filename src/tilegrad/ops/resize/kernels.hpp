// The inner loops of resize. Plain data only, since they are compiled once per instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilegrad/framework/device/block.hpp"

namespace tilegrad::detail {

/// A tap table: output i has the taps from `starts[i]` up to `starts[i + 1]`.
struct TapRows {
    const std::int32_t* starts;
    const std::int32_t* indices;
    const void* weights;
};

/// One line along the resized axis. Each position of it holds `width` bytes, which all get the same taps.
struct Line {
    const std::byte* source;  ///< The input at position `source_origin`.
    std::byte* target;        ///< The output at position `outputs.begin`.
    std::int64_t source_step;
    std::int64_t target_step;
    std::int64_t width;
    std::int64_t source_origin;
    Range outputs;
};

/// What is done with taps: copy bytes of any dtype, or add up floats or doubles.
enum class TapArithmetic { Move, Single, Double };

/// How a float becomes a uint8: it is clamped, `bias` is added, and it is rounded to even or else truncated.
struct ByteRounding {
    float bias = 0;
    bool to_even = true;
};

struct ResizeKernels {
    using LineKernel = void (*)(const TapRows& taps, const Line& line);

    /// Turns as many rows as a vector has lanes into `columns` vectors, `step` bytes apart, and back. The rows
    /// start `offset` bytes after their pointers.
    struct Transposer {
        void (*to_columns)(std::byte* const* rows, std::int64_t offset, std::int64_t columns, std::byte* vectors,
                           std::int64_t step);
        void (*to_rows)(std::byte* const* rows, std::int64_t offset, std::int64_t columns, std::byte* vectors,
                        std::int64_t step);
    };

    std::int64_t vector_bytes;
    /// The kernel for lines of this width. All of them give an element the same bits.
    LineKernel (*line_kernel)(TapArithmetic arithmetic, std::int64_t width);
    /// For elements of 1, 2, 4 and 8 bytes.
    Transposer transposers[4];
    void (*to_bytes)(const float* source, std::uint8_t* target, std::int64_t count, ByteRounding rounding);
};

}  // namespace tilegrad::detail
