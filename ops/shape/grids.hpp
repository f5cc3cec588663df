// Ranges, grids of coordinates, and diagonal matrices.
#pragma once

#include <optional>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// `begin`, `begin + step`, ... before `end`. Unless a dtype is given, three integers give int64, and others
/// float32.
Tensor arange(Number begin, Number end, Number step = 1, std::optional<DType> dtype = std::nullopt);
Tensor arange(Number begin, Number end, DType dtype);

/// The order of the axes of `meshgrid`.
enum class GridIndexing {
    IJ,  ///< That of the vectors.
    XY,  ///< With the first two swapped, as for the x and y of an image.
};
/// Each of `vectors` as a view of one grid, in which it runs along an axis of its own.
Tensors meshgrid(const Tensors& vectors, GridIndexing indexing = GridIndexing::IJ);

/// Square matrices of zeros with the last axis of `x` on the diagonal `offset` places right of the main one.
Tensor diag_embed(const Tensor& x, std::int64_t offset = 0);
/// `diag_embed` of a vector, or a copy of the `diagonal` of a matrix.
Tensor diag(const Tensor& x, std::int64_t offset = 0);

}  // namespace tilegrad
