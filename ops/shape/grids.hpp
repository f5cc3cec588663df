// Ranges, grids of coordinates, and diagonal matrices.
#pragma once

#include <optional>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// The values `begin`, `begin + step`, ... up to but not including `end`. The dtype defaults to int64 if all three
/// are integers, and otherwise to float32.
Tensor arange(Number begin, Number end, Number step = 1, std::optional<DType> dtype = std::nullopt);
Tensor arange(Number begin, Number end, DType dtype);

/// The order of the axes of `meshgrid`.
enum class GridIndexing {
    IJ,  ///< Matrix indexing: the axes are in the order of the vectors.
    XY,  ///< Cartesian indexing: the first two axes are swapped, as for the x and y of an image.
};
/// Coordinate grids for `vectors`. Result i is a view of vector i, broadcast along the axes of the other vectors.
Tensors meshgrid(const Tensors& vectors, GridIndexing indexing = GridIndexing::IJ);

/// Square matrices that have the last axis of `x` on a diagonal, and zeros elsewhere. A positive `offset` selects a
/// diagonal above the main one.
Tensor diag_embed(const Tensor& x, std::int64_t offset = 0);
/// For a vector, the matrix with that diagonal. For a matrix, a copy of its diagonal.
Tensor diag(const Tensor& x, std::int64_t offset = 0);

}  // namespace tilegrad
