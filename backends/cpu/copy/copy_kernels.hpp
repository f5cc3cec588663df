#pragma once

#include <cstdint>

namespace tilegrad::detail {

/// The copies that gain from wide vectors.
struct CopyKernels {
    using Convert = void (*)(const void* source, void* target, std::int64_t count);
    /// target[row * target_step + column] = source[column * source_step + row]
    using Transpose = void (*)(std::int64_t rows, std::int64_t columns, const void* source,
                               std::int64_t source_step, void* target, std::int64_t target_step);

    Convert from_float16;
    Convert to_float16;
    Convert from_bfloat16;
    Convert to_bfloat16;
    Transpose transpose_4_bytes;
    Transpose transpose_8_bytes;
};

}  // namespace tilegrad::detail
