// The separable engine: applies one tap table per axis, on tiles.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "tilegrad/framework/tensor.hpp"
#include "tilegrad/ops/resize/tap_table.hpp"

namespace tilegrad::detail {

struct AxisTable {
    int axis;
    std::shared_ptr<const TapTable> table;
};

/// How the sums for a uint8 tensor become bytes.
struct ByteResults {
    ByteRounding rounding;
    bool after_each_axis = false;  ///< From the last axis to the first, and not just once at the end.
};

/// Writes `x`, with each table applied along its axis, to `y`. `y` is contiguous in its layout, not empty,
/// and of the dtype of `x`.
///
/// An element's bits depend on the tables and on the order of the resized axes in `y`, and on nothing else.
void apply_tables(std::string_view name, const Tensor& x, const Tensor& y, std::vector<AxisTable> tables,
                  ByteResults bytes);

}  // namespace tilegrad::detail
