#pragma once

#include <cstdint>

namespace tilegrad::detail {

/// Adds rows of `columns` neighbouring elements, which start `step` apart, times `scale` to `totals`.
struct SumKernels {
    using Add = void (*)(const void* rows, std::int64_t row_count, std::int64_t columns, std::int64_t step,
                         void* totals, std::int64_t totals_step, double scale);
    struct Pair {
        Add across;  ///< One total per row.
        Add down;    ///< One total per column.
    };
    Pair float32;
    Pair float64;
    Pair int64;
    Pair widened_float32;
    Pair squared_float32;
    Pair squared_float64;
};

}  // namespace tilegrad::detail
