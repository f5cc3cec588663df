#pragma once

#include <optional>

#include "tilegrad/nn/linear.hpp"

namespace tilegrad::nn {

/// The masks of an attention layer. In a bool mask, true means that attention is not allowed. That matches
/// PyTorch's layers, and is the opposite of `scaled_dot_product_attention`. A floating-point mask is added to the
/// scores.
struct AttentionMasks {
    Tensor attention{};      ///< PyTorch's `attn_mask`: (L, S) or (N * heads, L, S), for L queries and S keys.
    Tensor key_padding{};    ///< PyTorch's `key_padding_mask`: (N, S).
    bool is_causal = false;  ///< Query i attends only to the keys 0 to i. No `attention` mask is needed for that.
};

/// Options for `MultiheadAttention`.
struct MultiheadAttentionOptions {
    double dropout = 0;                            ///< The dropout probability of the attention weights.
    bool bias = true;                              ///< Whether the projections have biases.
    std::optional<std::int64_t> key_features{};    ///< PyTorch's `kdim`. Defaults to `features`.
    std::optional<std::int64_t> value_features{};  ///< PyTorch's `vdim`. Defaults to `features`.
    bool batch_first = false;      ///< If true, sequences are (N, L, features) instead of (L, N, features).
    DType dtype = DType::Float32;  ///< The dtype of the parameters.
};

/// Multi-head attention with the embedding size `features` (PyTorch's `embed_dim`). An unbatched input has shape
/// (L, features).
class MultiheadAttention : public Module {
public:
    TILEGRAD_ASSIGNABLE(MultiheadAttention);
    MultiheadAttention(std::int64_t features, std::int64_t heads, const MultiheadAttentionOptions& options = {});

    using Module::operator();
    /// Returns the attention output, in the shape of `query`. Unlike PyTorch's layer, it does not return the
    /// attention weights.
    Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                      const AttentionMasks& masks = {});
    /// Self-attention without masks.
    Tensor forward(Tensor x) override { return attend(x, x, x, {}); }
    std::string describe() const override;

    Tensor& in_proj_weight;  ///< (3 * features, features), or undefined if keys or values have another size.
    Tensor& q_proj_weight;   ///< (features, features). Used only if `in_proj_weight` is undefined.
    Tensor& k_proj_weight;   ///< (features, key_features). Used only if `in_proj_weight` is undefined.
    Tensor& v_proj_weight;   ///< (features, value_features). Used only if `in_proj_weight` is undefined.
    Tensor& in_proj_bias;    ///< (3 * features), or undefined if the layer has no biases.
    Linear& out_proj;        ///< The output projection.

private:
    Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionMasks& masks);
    Tensors project(const Tensor& query, const Tensor& key, const Tensor& value) const;

    std::int64_t heads_;
    MultiheadAttentionOptions options_;
};

}  // namespace tilegrad::nn
