#pragma once

#include "tilegrad/framework/primitives/strong_zeros.hpp"

namespace tilegrad::detail::primitive {

/// Writes a (..., m, k) times b (..., k, n), plus a contiguous bias (n) or an undefined tensor, to a contiguous
/// output. Leading axes broadcast. The output is float32, float64 or int64. The others have its dtype, but a and b
/// may be 16-bit floats for a float32 output.
struct Matmul {
    StrongZeros zeros;

    friend bool operator==(const Matmul&, const Matmul&) = default;
};

}  // namespace tilegrad::detail::primitive
