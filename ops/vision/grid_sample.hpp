// Reading images and volumes at any points, as for optical flow and spatial transformers.
#pragma once

#include "tilegrad/ops/resize/resize.hpp"

namespace tilegrad {

/// What `grid_sample` finds outside the input.
enum class GridPadding {
    Zeros,
    Border,      ///< The nearest pixel of the edge.
    Reflection,  ///< The input, mirrored at -1 and 1 again and again.
};

/// The arguments of PyTorch's `grid_sample`.
struct GridSampleOptions {
    Interpolation mode = Interpolation::Linear;     ///< Nearest, Linear, or for images Cubic.
    GridPadding padding_mode = GridPadding::Zeros;  ///< What lies outside.
    bool align_corners = false;  ///< -1 and 1 are the centres of the outermost pixels, and not their outer edges.
};

/// `x` (N, C, H, W) at the points of `grid` (N, h, w, 2), as (N, C, h, w); or `x` (N, C, D, H, W) at those of
/// (N, d, h, w, 3). A point is (x, y) or (x, y, z), each from -1 to 1. One that holds NaN gives NaN.
Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options = {});

/// The grid with which `grid_sample` gives a result of `size` (N, C, ...): each of its points, moved by the matrix
/// `theta`, which is (N, 2, 3) for images and (N, 3, 4) for volumes.
Tensor affine_grid(const Tensor& theta, const Shape& size, bool align_corners = false);

}  // namespace tilegrad
