#pragma once

#include <optional>

namespace tilegrad::detail::primitive {

/// Gather and scatter between a table (outer, length, inner) and the selected elements, or picks (outer, count,
/// inner). Both are contiguous along the last axis. An int64 index, which broadcasts to the picks, gives each
/// pick's position in the table. A position outside the table is an error.
struct Index {
    /// Each enumerator lists its inputs, then a semicolon, then its output.
    enum class Kind {
        Take,  ///< table, index; picks.
        Put,   ///< picks, index; table. If a position repeats, the last pick wins.
        // These have the operands of `Put`, but combine repeated positions in order. They take float32, float64 and
        // int64.
        Add,
        Max,  ///< NaN propagates, here and in `Min`.
        Min,
    };

    Kind kind;
    /// If set, the output starts as this value, and picks with the position -1 are left out.
    std::optional<int> background;
};

}  // namespace tilegrad::detail::primitive
