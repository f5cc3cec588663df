// Pooling over the 1 to 3 spatial axes of an (N, C, ...) tensor. Results keep the input's dtype and layout.
#pragma once

#include <optional>

#include "tilegrad/framework/tensor.hpp"
#include "tilegrad/ops/common/window.hpp"

namespace tilegrad {

/// Options for the pooling ops. Each list has one value per spatial axis, or a single value for all.
struct PoolOptions {
    Ints kernel;  ///< The size of the window.
    Ints stride;  ///< Defaults to the kernel size.
    /// The padding for both sides, or the start padding of every axis followed by the end padding of every axis. No
    /// window may lie entirely in the padding.
    Ints padding;
    Ints dilation;                       ///< Defaults to 1.
    AutoPad auto_pad = AutoPad::NotSet;  ///< Chooses the padding automatically, instead of `padding`.
    bool ceil_mode = false;              ///< Rounds the output size up, which keeps a last, partial window.
    /// Whether `avg_pool` counts the padding in its divisor. The default follows ONNX and Paddle; PyTorch's is
    /// true.
    bool count_include_pad = false;
    /// Makes `avg_pool` divide each sum by this number. Use 1 for sum pooling.
    std::optional<std::int64_t> divisor_override;
};

/// The maximum of each window, or NaN if the window contains one: PyTorch's `max_pool1d` to `max_pool3d`. In a tie,
/// the first maximum gets the gradient.
Tensor max_pool(const Tensor& x, const PoolOptions& options);
/// The mean of each window: PyTorch's `avg_pool1d` to `avg_pool3d`. Integer results are rounded to the nearest,
/// ties to even.
Tensor avg_pool(const Tensor& x, const PoolOptions& options);
/// The p-norm of each window: the p-th root of the sum of |x|^p. `p` must be above 0, and may be infinite.
Tensor lp_pool(const Tensor& x, double p, const PoolOptions& options);

/// Average pooling to the spatial output size `size`. Along an axis of length `in`, window i runs from floor(i *
/// in / size) up to ceil((i + 1) * in / size).
Tensor adaptive_avg_pool(const Tensor& x, const Ints& size);
/// Max pooling to the spatial output size `size`, with the windows of `adaptive_avg_pool`.
Tensor adaptive_max_pool(const Tensor& x, const Ints& size);

/// The mean over the spatial axes, which are kept with length 1.
Tensor global_avg_pool(const Tensor& x);
/// The maximum over the spatial axes, which are kept with length 1.
Tensor global_max_pool(const Tensor& x);
/// The p-norm over the spatial axes, which are kept with length 1.
Tensor global_lp_pool(const Tensor& x, double p);

/// How the position of a maximum is turned into a flat index. The index never depends on the memory layout.
enum class IndexNumbering {
    PyTorch,          ///< Row-major within one channel of one sample, as in PyTorch and Paddle.
    Onnx,             ///< Row-major within the whole tensor.
    OnnxColumnMajor,  ///< Like Onnx, but column-major within each channel: MaxPool's `storage_order` 1.
};

/// The enumerator's name, as in "Onnx".
std::string_view to_string(IndexNumbering numbering);

/// Maxima and where they were found.
struct PooledMaxima {
    Tensor values;   ///< The maximum of each window.
    Tensor indices;  ///< The int64 index of each window's first maximum in row-major order, or of its last NaN.
};

/// `max_pool` that also returns the index in `x` of each maximum, like PyTorch's `return_indices`.
PooledMaxima max_pool_with_indices(const Tensor& x, const PoolOptions& options,
                                   IndexNumbering numbering = IndexNumbering::PyTorch);
/// `adaptive_max_pool` that also returns the index in `x` of each maximum.
PooledMaxima adaptive_max_pool_with_indices(const Tensor& x, const Ints& size,
                                            IndexNumbering numbering = IndexNumbering::PyTorch);

/// The partial inverse of max pooling: writes each value of `x` at its index into a tensor of zeros. If an index
/// repeats, the last value wins, and only it gets a gradient.
///
/// Pass the `options` of the pooling. `size` is the spatial size of the result, and defaults to the size that the
/// windows span. If `size` is given, `options` may be empty.
Tensor max_unpool(const Tensor& x, const Tensor& indices, const PoolOptions& options, const Ints& size = {},
                  IndexNumbering numbering = IndexNumbering::PyTorch);

}  // namespace tilegrad
