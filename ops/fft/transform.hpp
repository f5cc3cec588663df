// Eigen's Fourier transforms, as a kernel over rows. Eigen is slow to compile, so it stays behind this header.
#pragma once

#include <string_view>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

/// A transform of `length` points, times `scale`.
struct RowTransform {
    enum class Kind { FromReal, ToReal, Forward, Inverse };

    Kind kind;
    std::int64_t length;
    double scale;
    /// A further factor of the frequencies that stand for a pair in half a spectrum.
    double pair_scale = 1;
};

/// Both are float32 or float64 (rows, values), contiguous along the rows. A complex number is two values.
void transform_rows(std::string_view op, const RowTransform& transform, const Tensor& x, const Tensor& y);

}  // namespace tilegrad::detail
