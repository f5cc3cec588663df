// The separable engine: applies one tap table per axis, on tiles.
#pragma once

#include <string_view>
#include <vector>

#include "tilegrad/framework/tensor.hpp"
#include "tilegrad/ops/resize/fused_passes.hpp"

namespace tilegrad::detail {

/// How the sums for a uint8 tensor become bytes.
struct ByteResults {
    ByteRounding rounding;
    bool after_each_axis = false;  ///< From the last axis to the first, and not just once at the end.
};

/// The dtype that sums are made in, and that tables must be finished for.
constexpr DType summing_dtype(DType dtype) { return compute_dtype(floating_dtype(dtype)); }

/// Writes `x`, with each table applied along its axis, to `y`. `y` is contiguous in its layout, not empty,
/// and of the dtype of `x`.
///
/// An element's bits depend on the tables and on the order of the resized axes in `y`, and on nothing else.
void apply_tables(std::string_view name, const Tensor& x, const Tensor& y, std::vector<AxisTable> tables,
                  ByteResults bytes);

}  // namespace tilegrad::detail
