#pragma once

#include <memory>
#include <vector>

#include "tilegrad/framework/primitives/tap_table.hpp"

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

/// The dtype that sums are made in, and that tables must be finished for.
constexpr DType summing_dtype(DType dtype) { return compute_dtype(floating_dtype(dtype)); }

namespace primitive {

/// Writes the input, with each table applied along its axis, to an output of the same dtype. That is contiguous in
/// its layout, and not empty.
///
/// An element's bits depend on the tables and on the order of the resized axes in the output, and on nothing else.
struct Resample {
    std::vector<AxisTable> tables;
    ByteResults bytes;
};

}  // namespace primitive
}  // namespace tilegrad::detail
