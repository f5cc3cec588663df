// The register-blocked product that matmul and every convolution come down to:
//
//     C[row, column] = start + sum over segments and k of A[row, segment, k] * B[segment, k, column]
//
// A is read one element at a time, so it may lie in any way: a table of row offsets makes it the patches of an
// image without copying them. B and C are contiguous along the columns. Each element is summed in the order of the
// segments and k, so its bits do not depend on which other rows and columns are computed with it.
#pragma once

#include <cstdint>

#include "tilegrad/framework/dtype.hpp"

namespace tilegrad::detail {

/// Where one run of k starts in A and in B.
struct Segment {
    std::int64_t a = 0;
    std::int64_t b = 0;
};

inline constexpr Segment whole_depth{};

/// One product. Offsets and steps count elements.
struct Product {
    std::int64_t rows = 0;
    std::int64_t columns = 0;
    std::int64_t depth = 0;  ///< The length of each segment.

    const void* a = nullptr;
    std::int64_t a_row_step = 0;
    std::int64_t a_depth_step = 1;
    const std::int64_t* a_rows = nullptr;  ///< If given, the rows' offsets, in place of `a_row_step`.

    const void* b = nullptr;
    std::int64_t b_depth_step = 0;
    std::int64_t b_panel_step = 0;  ///< If not 0, B comes in panels, padded to full width, this far apart.

    void* c = nullptr;
    std::int64_t c_row_step = 0;
    const std::int64_t* c_rows = nullptr;  ///< If given, the rows' offsets, in place of `c_row_step`.

    const Segment* segments = &whole_depth;
    std::int64_t segment_count = 1;

    const void* bias = nullptr;  ///< The start, per column. Null: zero.
    bool accumulates = false;    ///< C itself is the start.
    bool per_column = false;     ///< A has columns too, and each meets only its own column of B.
};

/// The kernel for one dtype.
struct ProductKernel {
    void (*run)(const Product& product);
    std::int64_t panel;  ///< The columns that the registers hold at once.
    std::int64_t lanes;  ///< Those in one register.
};

struct ProductKernels {
    ProductKernel float32;
    ProductKernel float64;
    ProductKernel int64;
};

/// The rows that the registers hold at once.
inline constexpr std::int64_t product_rows = 6;
/// The time for one multiply-add of float32, in copies of one float.
inline constexpr double multiply_add_cost = 0.15;

/// The kernel for float32, float64 or int64.
const ProductKernel& product_kernel(DType dtype);

}  // namespace tilegrad::detail
