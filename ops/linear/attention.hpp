#pragma once

#include <optional>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// How `scaled_dot_product_attention` works.
struct AttentionOptions {
    Tensor mask;  ///< Broadcasts to (..., L, S). Bool: true where a query may look. Floating: added to the scores.
    double dropout = 0;           ///< The share of the attention weights that is dropped.
    bool is_causal = false;       ///< Query i sees the keys up to i.
    std::optional<double> scale;  ///< Of the scores. Empty: 1 / sqrt(E).
    /// Grouped queries: `key` and `value` may have fewer heads (axis -3) than `query`. Each then serves a run of
    /// neighbouring query heads.
    bool enable_gqa = false;
};

/// softmax(query key^T * scale) value, for `query` (..., L, E), `key` (..., S, E) and `value` (..., S, V).
///
/// A query that may see no key gives zeros. A key or value that it may not see has no effect on it, even if
/// that is infinite or NaN. The scores are never held whole, unless the mask needs a gradient or a second
/// derivative is taken. The result may have the order in memory of `query`, so that joining heads again copies
/// nothing.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

}  // namespace tilegrad
