// Pooling over the 1 to 3 spatial axes of an (N, C, ...) tensor. Results keep the input's dtype and layout.
#pragma once

#include <optional>

#include "tilegrad/framework/tensor.hpp"
#include "tilegrad/ops/common/window.hpp"

namespace tilegrad {

/// The window of a pooling op. Lists have one value per spatial axis, or one for all.
struct PoolOptions {
    Ints kernel;    ///< The taps of a window.
    Ints stride;    ///< Empty: the kernel.
    Ints padding;   ///< The same on both sides, or all begins then all ends. Every window must hold data.
    Ints dilation;  ///< Empty: 1.
    AutoPad auto_pad = AutoPad::NotSet;  ///< In place of `padding`.
    bool ceil_mode = false;              ///< Keep a last window that hangs over the end.
    bool count_include_pad = false;  ///< Averages only. False is ONNX's and Paddle's default, but not PyTorch's.
    std::optional<std::int64_t> divisor_override;  ///< Averages only: divide each sum by this. 1 gives the sums.
};

/// The largest value of each window; NaN if the window holds one. The first maximum gets the gradient.
Tensor max_pool(const Tensor& x, const PoolOptions& options);
/// The mean of each window. Integers round to the nearest, ties to even.
Tensor avg_pool(const Tensor& x, const PoolOptions& options);
/// The p-norm of each window: the p-th root of the sum of |x|^p. `p` is above 0, and may be infinite.
Tensor lp_pool(const Tensor& x, double p, const PoolOptions& options);

/// Means over `size` windows per axis. Window i runs from floor(i * in / size) to ceil((i + 1) * in / size).
Tensor adaptive_avg_pool(const Tensor& x, const Ints& size);
/// Maxima over the windows of `adaptive_avg_pool`.
Tensor adaptive_max_pool(const Tensor& x, const Ints& size);

/// The mean over all positions. The spatial axes stay, with length 1.
Tensor global_avg_pool(const Tensor& x);
/// The maximum over all positions. The spatial axes stay, with length 1.
Tensor global_max_pool(const Tensor& x);
/// The p-norm over all positions. The spatial axes stay, with length 1.
Tensor global_lp_pool(const Tensor& x, double p);

/// How the position of a maximum is counted. It never depends on the layout in memory.
enum class IndexNumbering {
    PyTorch,          ///< Row-major within the (n, c) plane. Paddle counts so too.
    Onnx,             ///< Row-major within the whole tensor.
    OnnxColumnMajor,  ///< As Onnx, but column-major within each plane: MaxPool's storage_order 1.
};

/// The enumerator's name, as in "Onnx".
std::string_view to_string(IndexNumbering numbering);

/// Maxima and where they were found.
struct PooledMaxima {
    Tensor values;   ///< The maximum of each window.
    Tensor indices;  ///< int64: the first maximum of the window in row-major order, or its last NaN.
};

/// `max_pool`, and the position of each maximum in `x`.
PooledMaxima max_pool_with_indices(const Tensor& x, const PoolOptions& options,
                                   IndexNumbering numbering = IndexNumbering::PyTorch);
/// `adaptive_max_pool`, and the position of each maximum in `x`.
PooledMaxima adaptive_max_pool_with_indices(const Tensor& x, const Ints& size,
                                            IndexNumbering numbering = IndexNumbering::PyTorch);

/// Zeros, with each value of `x` at its index. Of values that share an index the last one stays, and it alone gets
/// a gradient.
///
/// `options` are those of the pooling. The spatial lengths are `size`, or else those that the windows span.
/// With `size`, the options may be left empty.
Tensor max_unpool(const Tensor& x, const Tensor& indices, const PoolOptions& options, const Ints& size = {},
                  IndexNumbering numbering = IndexNumbering::PyTorch);

}  // namespace tilegrad
