#pragma once

#include <memory>
#include <vector>

#include "tilegrad/framework/primitives/tap_table.hpp"

namespace tilegrad::detail {

struct AxisTable {
    int axis;
    std::shared_ptr<const TapTable> table;
};

/// How the floating-point sums for a uint8 tensor are rounded back to bytes.
struct ByteResults {
    ByteRounding rounding;
    bool after_each_axis = false;  ///< Rounds after each axis, from the last to the first, and not only at the end.
};

/// The dtype in which sums are computed, which is also the dtype to pass to `TapTable::finished`.
constexpr DType summing_dtype(DType dtype) { return compute_dtype(floating_dtype(dtype)); }

namespace primitive {

/// Applies each table to the input along its axis. The output has the input's dtype, is contiguous in its layout,
/// and is not empty.
///
/// The rounding of an element depends only on the tables and on the order of the resized axes in the output.
struct Resample {
    std::vector<AxisTable> tables;
    ByteResults bytes;
};

}  // namespace primitive
}  // namespace tilegrad::detail
