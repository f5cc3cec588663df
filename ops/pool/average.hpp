// The averaging ops on windows that are already checked, for rules that build on them. Tapes record both.
#pragma once

#include "tilegrad/ops/pool/windows.hpp"

namespace tilegrad::detail {

/// The mean of each window of `x`.
Tensor average_over_windows(const Pooling& pooling, const Tensor& x);
/// The transpose of `average_over_windows`.
Tensor spread_over_windows(const Pooling& pooling, const Tensor& dy);

/// `means`, which are float32 or float64, in `dtype`. Integers round to the nearest, ties to even.
Tensor to_pooled_dtype(const Tensor& means, DType dtype);

}  // namespace tilegrad::detail
