#pragma once

namespace tilegrad::detail::primitive {

/// softmax(q k^T * scale + mask) v, without holding the scores of more than a block at once.
///
/// q is (..., L, E), k (..., S, E), v (..., S, V) and the mask (..., L, S), with equal leading axes and any dtypes.
/// The mask is bool or floating. The outputs are float32 or float64, and contiguous along their last axis.
/// `statistics` (..., 2, L) has what was taken off each query's scores, and the sum of their exponentials.
///
/// A weight is dropped where a 24-bit `Fill::Uniform` of the scores' shape with the same key is below `dropout`.
/// A back end may not support heads that are too wide for its tiles.
struct Attention {
    /// Inputs; outputs. One with a ? may be an empty handle.
    enum class Pass {
        Forward,   ///< q, k, v, mask?, random key?; y, statistics.
        Gradient,  ///< q, k, v, mask?, random key?, statistics, dy, each row's dy . y as (..., 1, L); dq, dk, dv.
    };

    Pass pass;
    double scale;
    double dropout;
    bool is_causal;

    friend bool operator==(const Attention&, const Attention&) = default;
};

}  // namespace tilegrad::detail::primitive
