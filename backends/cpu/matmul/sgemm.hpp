// oneDNN's float32 matrix product, which beats ours on large matrices because it packs both sides.
#pragma once

#include "tilegrad/framework/host_copy.hpp"

namespace tilegrad::detail {

/// Whether oneDNN can read a matrix with these steps where it lies.
bool suits_sgemm(const Plane& matrix, std::int64_t rows, std::int64_t columns);

/// c = a * b, or c += a * b, on the calling thread alone. `c` is row-major.
void sgemm(std::int64_t rows, std::int64_t columns, std::int64_t depth, const Plane& a, const Plane& b,
           const Plane& c, bool accumulates);

}  // namespace tilegrad::detail
