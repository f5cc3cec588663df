#pragma once

#include <optional>

#include "tilegrad/nn/linear.hpp"

namespace tilegrad::nn {

/// What queries may not look at. As in PyTorch's layers, and unlike in `scaled_dot_product_attention`, true in a
/// Bool mask means hidden. A floating mask is added to the scores.
struct AttentionMasks {
    Tensor attention{};      ///< (L, S) or (N * heads, L, S), for L queries and S keys.
    Tensor key_padding{};    ///< (N, S).
    bool is_causal = false;  ///< Query i sees no key after i. It needs no `attention` mask.
};

/// How a MultiheadAttention works.
struct MultiheadAttentionOptions {
    double dropout = 0;  ///< The share of the attention weights that is dropped in training.
    bool bias = true;    ///< Whether the projections have biases.
    std::optional<std::int64_t> key_features{};    ///< Empty: those of the queries.
    std::optional<std::int64_t> value_features{};  ///< Empty: those of the queries.
    bool batch_first = false;                      ///< Sequences are (N, L, features), not (L, N, features).
    DType dtype = DType::Float32;                  ///< Of the parameters.
};

/// Attention with `heads` heads over sequences of `features` values. A single sequence is (L, features).
class MultiheadAttention : public Module {
public:
    TILEGRAD_ASSIGNABLE(MultiheadAttention);
    MultiheadAttention(std::int64_t features, std::int64_t heads, const MultiheadAttentionOptions& options = {});

    using Module::operator();
    /// What `query` takes from `value`, in the shape of `query`.
    Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                      const AttentionMasks& masks = {});
    /// Self-attention without masks.
    Tensor forward(Tensor x) override { return attend(x, x, x, {}); }
    std::string describe() const override;

    Tensor& in_proj_weight;  ///< (3 * features, features), or empty if keys or values have other features.
    Tensor& q_proj_weight;   ///< (features, features), if `in_proj_weight` is empty.
    Tensor& k_proj_weight;   ///< (features, key_features), if `in_proj_weight` is empty.
    Tensor& v_proj_weight;   ///< (features, value_features), if `in_proj_weight` is empty.
    Tensor& in_proj_bias;    ///< (3 * features), or an empty handle.
    Linear& out_proj;        ///< Mixes the heads' results.

private:
    Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionMasks& masks);
    Tensors project(const Tensor& query, const Tensor& key, const Tensor& value) const;

    std::int64_t heads_;
    MultiheadAttentionOptions options_;
};

}  // namespace tilegrad::nn
