// Laying the windows of a pooling over an input.
#pragma once

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/framework/primitives/call.hpp"
#include "tilegrad/ops/pool/pool.hpp"

namespace tilegrad::detail {

/// The windows of one call, and the options that they came from.
struct Pooling : PoolGeometry {
    AutoPad auto_pad = AutoPad::NotSet;
    bool ceil_mode = false;

    /// A result of the pooled shape, not yet written.
    Tensor new_output(DType dtype) const;
    /// Submits a `pass` with one output, of the input's shape for a gradient, and returns that.
    Tensor run(PoolPass pass, DType dtype, std::initializer_list<Tensor> inputs) const;

    /// The options of sliding windows, with a value for every axis.
    Attributes sliding_attributes() const;
    /// The options of adaptive windows.
    Attributes adaptive_attributes() const;
};

/// Fails in the name of `op` unless `x` is (N, C, ...) with 1 to 3 spatial axes that are not empty.
void require_spatial(std::string_view op, const Tensor& x);
/// Fails in the name of `op` if `options` has one that only averages take.
void reject_average_options(std::string_view op, const PoolOptions& options);

/// Checks `options`, and lays its windows over `x`.
Pooling sliding_windows(std::string_view op, const Tensor& x, const PoolOptions& options);
/// Checks `size`, and lays that many windows over each axis of `x`.
Pooling adaptive_windows(std::string_view op, const Tensor& x, const Ints& size);

/// The dtype that pooling computes `dtype` in: float32 or float64. Fails in the name of `op` if neither holds it.
DType pooling_dtype(std::string_view op, DType dtype);

}  // namespace tilegrad::detail
