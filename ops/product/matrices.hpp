#pragma once

#include <string_view>

#include "tilegrad/framework/tensor.hpp"
#include "tilegrad/ops/elementwise/strong_zeros.hpp"

namespace tilegrad::detail {

/// `a` (..., m, k) times `b` (..., k, n), plus `bias` (n) if there is one, on tiles. Leading axes broadcast. No
/// tape sees it.
Tensor multiply_matrices(std::string_view op, const Tensor& a, const Tensor& b, const Tensor& bias = {},
                         StrongZeros zeros = {});

}  // namespace tilegrad::detail
