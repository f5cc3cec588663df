// Transformer layers, with PyTorch's parameter names. The constructors' `features` and `heads` are PyTorch's
// `d_model` and `nhead`. To match the keys of PyTorch's `TransformerEncoder`, put the layers in a `ModuleList`
// called `layers`.
#pragma once

#include <functional>

#include "tilegrad/nn/attention.hpp"
#include "tilegrad/nn/normalization.hpp"

namespace tilegrad::nn {

/// Options for a transformer layer.
struct TransformerOptions {
    std::int64_t feedforward = 2048;  ///< The hidden size of the feed-forward network: PyTorch's `dim_feedforward`.
    /// The dropout probability of the attention weights, the feed-forward network's hidden features and each
    /// residual branch.
    double dropout = 0.1;
    std::function<Tensor(Tensor)> activation{};  ///< The feed-forward network's activation. Defaults to `relu`.
    double layer_norm_eps = 1e-5;                ///< Added to the variance for numerical stability.
    bool batch_first = false;  ///< If true, sequences are (N, L, features) instead of (L, N, features).
    /// Normalizes the input of each residual branch (pre-norm) instead of the sum after it.
    bool norm_first = false;
    bool bias = true;              ///< Whether the linear and normalization layers have biases.
    DType dtype = DType::Float32;  ///< The dtype of the parameters.
};

/// Self-attention, then a feed-forward network, each with a skip connection.
class TransformerEncoderLayer : public Module {
public:
    TILEGRAD_ASSIGNABLE(TransformerEncoderLayer);
    TransformerEncoderLayer(std::int64_t features, std::int64_t heads, const TransformerOptions& options = {});

    using Module::operator();
    /// Runs the layer with masks for the self-attention.
    Tensor operator()(const Tensor& x, const AttentionMasks& masks);
    Tensor forward(Tensor x) override { return encode(x, {}); }

    MultiheadAttention& self_attn;  ///< The self-attention.
    Linear& linear1;                ///< The first layer of the feed-forward network.
    Linear& linear2;                ///< The second layer of the feed-forward network.
    LayerNorm& norm1;               ///< The normalization of `self_attn`.
    LayerNorm& norm2;               ///< The normalization of the feed-forward network.

private:
    Tensor encode(const Tensor& x, const AttentionMasks& masks);

    TransformerOptions options_;
};

/// Self-attention, attention to an encoder's output, then a feed-forward network, each with a skip connection.
class TransformerDecoderLayer : public Module {
public:
    TILEGRAD_ASSIGNABLE(TransformerDecoderLayer);
    TransformerDecoderLayer(std::int64_t features, std::int64_t heads, const TransformerOptions& options = {});

    /// Runs the layer on the target sequence `x` and the encoder's output `memory`. `masks` apply to the
    /// self-attention, and `memory_masks` to the cross-attention.
    Tensor operator()(const Tensor& x, const Tensor& memory, const AttentionMasks& masks = {},
                      const AttentionMasks& memory_masks = {});

    MultiheadAttention& self_attn;       ///< The self-attention.
    MultiheadAttention& multihead_attn;  ///< The cross-attention to `memory`.
    Linear& linear1;                     ///< The first layer of the feed-forward network.
    Linear& linear2;                     ///< The second layer of the feed-forward network.
    LayerNorm& norm1;                    ///< The normalization of `self_attn`.
    LayerNorm& norm2;                    ///< The normalization of `multihead_attn`.
    LayerNorm& norm3;                    ///< The normalization of the feed-forward network.

private:
    TransformerOptions options_;
};

}  // namespace tilegrad::nn
