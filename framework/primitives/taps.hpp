// What kernels need to know of a resampling. Plain data only.
#pragma once

#include <cstdint>

namespace tilegrad::detail {

/// One term of an output: `weight` times the input at `index`.
struct Tap {
    std::int64_t index;
    double weight;
};

/// A tap table: output i has the taps from `starts[i]` up to `starts[i + 1]`.
struct TapRows {
    const std::int32_t* starts;
    const std::int32_t* indices;
    const void* weights;
};

/// What is done with taps: copy bytes of any dtype, or add up floats or doubles.
enum class TapArithmetic { Move, Single, Double };

/// How a float becomes a uint8: rounded to even, or else truncated after `bias` is added. It saturates.
struct ByteRounding {
    float bias = 0;
    bool to_even = true;
};

}  // namespace tilegrad::detail
