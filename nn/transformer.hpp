// Transformer layers, with PyTorch's parameter names. For a stack, put them in a ModuleList called `layers`.
#pragma once

#include <functional>

#include "tilegrad/nn/attention.hpp"
#include "tilegrad/nn/normalization.hpp"

namespace tilegrad::nn {

/// How a transformer layer works.
struct TransformerOptions {
    std::int64_t feedforward = 2048;             ///< The features between the two linear layers.
    double dropout = 0.1;                        ///< Of the attention weights, the inner features and each branch.
    std::function<Tensor(Tensor)> activation{};  ///< Empty: `relu`.
    double layer_norm_eps = 1e-5;                ///< Added to the variance.
    bool batch_first = false;                    ///< Sequences are (N, L, features), not (L, N, features).
    bool norm_first = false;                     ///< Normalize what goes into each branch, not the sum after it.
    bool bias = true;                            ///< Whether the linear and normalization layers have biases.
    DType dtype = DType::Float32;                ///< Of the parameters.
};

/// Self-attention, then a feed-forward network, each with a skip connection.
class TransformerEncoderLayer : public Module {
public:
    TILEGRAD_ASSIGNABLE(TransformerEncoderLayer);
    TransformerEncoderLayer(std::int64_t features, std::int64_t heads, const TransformerOptions& options = {});

    using Module::operator();
    /// As `forward`, with masks for the attention.
    Tensor operator()(const Tensor& x, const AttentionMasks& masks);
    Tensor forward(Tensor x) override { return encode(x, {}); }

    MultiheadAttention& self_attn;  ///< Where the input looks at itself.
    Linear& linear1;                ///< Into the feed-forward network.
    Linear& linear2;                ///< Out of it.
    LayerNorm& norm1;               ///< The normalization of `self_attn`.
    LayerNorm& norm2;               ///< That of the feed-forward network.

private:
    Tensor encode(const Tensor& x, const AttentionMasks& masks);

    TransformerOptions options_;
};

/// Self-attention, attention to an encoder's output, then a feed-forward network, each with a skip connection.
class TransformerDecoderLayer : public Module {
public:
    TILEGRAD_ASSIGNABLE(TransformerDecoderLayer);
    TransformerDecoderLayer(std::int64_t features, std::int64_t heads, const TransformerOptions& options = {});

    /// `masks` apply where `x` looks at itself, and `memory_masks` where it looks at `memory`.
    Tensor operator()(const Tensor& x, const Tensor& memory, const AttentionMasks& masks = {},
                      const AttentionMasks& memory_masks = {});

    MultiheadAttention& self_attn;       ///< Where the input looks at itself.
    MultiheadAttention& multihead_attn;  ///< Where the input looks at `memory`.
    Linear& linear1;                     ///< Into the feed-forward network.
    Linear& linear2;                     ///< Out of it.
    LayerNorm& norm1;                    ///< The normalization of `self_attn`.
    LayerNorm& norm2;                    ///< That of `multihead_attn`.
    LayerNorm& norm3;                    ///< That of the feed-forward network.

private:
    TransformerOptions options_;
};

}  // namespace tilegrad::nn
