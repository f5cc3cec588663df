#pragma once

namespace tilegrad::detail::primitive {

/// Weighted sums of the rows of a table (N, L, C), which give picks (N, P, C). All floats are float32, or all
/// float64. A weight or an upstream gradient of 0 wins in its products. A GPU and isolated tiles do not support it.
///
/// The rows and their weights, or taps, come from one of two sources:
/// - a list: int64 positions (N, P, T), which all lie in the table, and their weights, both contiguous. The table
///   and the picks are then contiguous along C;
/// - a grid: points (N, P, axes) and an undefined tensor. The table is then an image, as in `grid_sample`.
struct Sample {
    /// The inputs after the two of the source; the output.
    enum class Pass {
        Forward,        ///< table; picks.
        TableGradient,  ///< the picks' gradient; the table's, which it adds to.
        PointGradient,  ///< table, the picks' gradient; that of the points of a grid.
    };
    enum class Padding { Zeros, Border, Reflection };

    struct Grid {
        int axes = 0;         ///< 2 or 3, or 0 for a list.
        int taps = 0;         ///< On each axis: 1 is nearest, 2 linear, and 4 cubic, which needs two axes.
        double lengths[3]{};  ///< In the order of a point's coordinates, which starts at the last axis.
        Padding padding = Padding::Zeros;
        bool align_corners = false;
    };
    /// The parameter of the cubic filter.
    static constexpr double cubic_a = -0.75;

    Pass pass;
    Grid grid;
};

}  // namespace tilegrad::detail::primitive
