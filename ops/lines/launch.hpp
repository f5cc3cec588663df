#pragma once

#include <initializer_list>
#include <string_view>

#include "tilegrad/framework/simd/dispatch.hpp"
#include "tilegrad/framework/tensor.hpp"
#include "tilegrad/ops/common/folding.hpp"
#include "tilegrad/ops/lines/kernels.hpp"

namespace tilegrad::detail {

/// Whether whole lines along `axis` of `x` fit a tile. If not, the op takes several passes of simpler ops.
bool lines_fit(const Tensor& x, int axis);

/// Runs one of `LineKernels` on folded operands. The first input gives the shape and the dtype; the others
/// broadcast to it.
void launch_lines(std::string_view name, LineKernel LineKernels::* which, LineSettings settings,
                  std::initializer_list<Tensor> inputs, std::initializer_list<Tensor> outputs);

/// `values` as an operand with one value for each position of a line. An empty handle stays one.
Tensor per_position(const Tensor& values, DType dtype);

}  // namespace tilegrad::detail
