#pragma once

#include "tilegrad/framework/primitives/strong_zeros.hpp"

namespace tilegrad::detail::primitive {

/// Writes a (..., m, k) times b (..., k, n), plus a contiguous bias (n) or an empty handle, to a contiguous output.
/// Leading axes broadcast. All have one dtype: float32, float64 or int64.
struct Matmul {
    StrongZeros zeros;
};

}  // namespace tilegrad::detail::primitive
