#pragma once

namespace tilegrad::detail::primitive {

/// Computes softmax(q k^T * scale + mask) v, holding the scores of only one block at a time.
///
/// q is (..., L, E), k (..., S, E), v (..., S, V) and the mask (..., L, S), with equal leading axes and any dtypes.
/// The mask is bool or floating. The outputs are float32 or float64, and contiguous along their last axis.
/// `statistics` (..., 2, L) holds, for each query, the offset subtracted from its scores and the sum of their
/// exponentials.
///
/// A weight is dropped where a 24-bit `Fill::Uniform` of the scores' shape with the same key is below `dropout`. A
/// back end may decline heads that are too wide for its tiles.
struct Attention {
    /// Each enumerator lists its inputs, then a semicolon, then its outputs. A ? marks an optional tensor.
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
