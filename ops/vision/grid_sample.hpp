// Sampling images and volumes at arbitrary points, as for optical flow and spatial transformers.
#pragma once

#include "tilegrad/ops/resize/resize.hpp"

namespace tilegrad {

/// The values that `grid_sample` uses outside the input.
enum class GridPadding {
    Zeros,
    Border,      ///< The nearest pixel on the edge.
    Reflection,  ///< The input, reflected repeatedly at the coordinates -1 and 1.
};

/// The arguments of PyTorch's `grid_sample`.
struct GridSampleOptions {
    Interpolation mode = Interpolation::Linear;     ///< Nearest, Linear, or for 2-D inputs also Cubic.
    GridPadding padding_mode = GridPadding::Zeros;  ///< The values outside the input.
    /// If true, -1 and 1 are the centres of the corner pixels, and otherwise their outer edges.
    bool align_corners = false;
};

/// Samples `x` (N, C, H, W) at the points of `grid` (N, h, w, 2), which gives (N, C, h, w). For volumes, `x` is
/// (N, C, D, H, W) and `grid` is (N, d, h, w, 3). A point is (x, y) or (x, y, z), where -1 to 1 spans the input. A
/// point that contains NaN gives NaN.
Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options = {});

/// The `grid_sample` grid for the affine transforms `theta`, which is (N, 2, 3) for images and (N, 3, 4) for
/// volumes. `size` is the shape (N, C, ...) of the sampled result.
Tensor affine_grid(const Tensor& theta, const Shape& size, bool align_corners = false);

}  // namespace tilegrad
