#pragma once

#include <optional>

namespace tilegrad::detail::primitive {

/// Gather and scatter between a table (outer, length, inner) and picks (outer, count, inner), both contiguous along
/// the last axis. An int64 index, which broadcasts to the picks, gives the position of each in the table. A
/// position outside the table is an error.
struct Index {
    /// Inputs; output.
    enum class Kind {
        Take,  ///< table, index; picks.
        Put,   ///< picks, index; table. Of picks that share a position, the last stays.
        // As `Put`, but they are combined in order. For float32, float64 and int64.
        Add,
        Max,  ///< NaN wins, as in `Min`.
        Min,
    };

    Kind kind;
    /// If set, the output starts as this value, and picks with the position -1 are left out.
    std::optional<int> background;
};

}  // namespace tilegrad::detail::primitive
