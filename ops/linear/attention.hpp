#pragma once

#include <optional>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// Options for `scaled_dot_product_attention`.
struct AttentionOptions {
    /// PyTorch's `attn_mask`, which broadcasts to (..., L, S). A bool mask is true where a query may attend to a
    /// key. A floating-point mask is added to the scores.
    Tensor mask;
    double dropout = 0;           ///< The dropout probability of the attention weights: PyTorch's `dropout_p`.
    bool is_causal = false;       ///< Query i attends only to the keys 0 to i.
    std::optional<double> scale;  ///< The factor of the scores. Defaults to 1 / sqrt(E).
    /// Grouped-query attention: `key` and `value` may have fewer heads (axis -3) than `query`. Each of their heads
    /// is then shared by a group of consecutive query heads.
    bool enable_gqa = false;
};

/// Computes softmax(query key^T * scale) value, for `query` (..., L, E), `key` (..., S, E) and `value` (..., S, V).
/// The result has shape (..., L, V).
///
/// A query whose keys are all masked gives zeros. A masked key or value has no effect, even if it is infinite or
/// NaN. The full score matrix is not stored, unless the mask needs a gradient or a second derivative is taken. The
/// result may have the same axis order in memory as `query`, so that merging the heads needs no copy.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

}  // namespace tilegrad
