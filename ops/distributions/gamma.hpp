#pragma once

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

/// The logarithms of draws from gamma distributions with the float64 `concentration` and the rate 1. A draw itself
/// would underflow for a small concentration. The gradient holds each draw's quantile fixed.
Tensor log_gamma_draws(const Tensor& concentration);

}  // namespace tilegrad::detail
