// Weighted sums of the rows of a table (N, L, C): see primitive::Sample.
#pragma once

#include "tilegrad/framework/primitives/call.hpp"

namespace tilegrad::detail {

/// Whether the current device runs `Sample` calls itself, and no observer needs them spelled out.
bool has_sample_kernels();

/// The picks (N, P, C) for `positions` and `weights` (N, P, T), from a gather of every tap.
Tensor gather_taps(const Tensor& table, const Tensor& positions, const Tensor& weights);

/// As `gather_taps`, for constant weights, and without holding the taps where the device can.
Tensor blend_taps(const Tensor& table, const Tensor& positions, const Tensor& weights);

}  // namespace tilegrad::detail
