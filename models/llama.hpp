// Llama (Touvron et al., 2023), with the parameter names of transformers' LlamaForCausalLM.
#pragma once

#include "tilegrad/models/language_model.hpp"

namespace tilegrad::models {

/// The size of a Llama. The defaults give that of SmolLM2-135M.
struct LlamaOptions {
    std::int64_t vocabulary = 49152;   ///< The vocabulary size.
    std::int64_t depth = 30;           ///< The number of blocks.
    std::int64_t width = 576;          ///< The embedding size.
    std::int64_t hidden = 1536;        ///< The hidden size of each block's MLP.
    std::int64_t heads = 9;            ///< The number of query heads. `width / heads` must be an even integer.
    std::int64_t key_value_heads = 3;  ///< The number of key and value heads. It must divide `heads`.
    double rope_theta = 100000;        ///< The base of the rotary embedding's wavelengths.
    double eps = 1e-5;                 ///< The epsilon of the normalization layers.
    bool tied = true;                  ///< Whether the head shares the embedding's weight.
};

}  // namespace tilegrad::models

namespace tilegrad::detail::llama {

inline models::LlamaOptions checked(const models::LlamaOptions& options) {
    if (options.key_value_heads < 1 || options.heads < 1 || options.heads % options.key_value_heads != 0 ||
        options.width % options.heads != 0 || options.width / options.heads % 2 != 0) {
        throw Error("Llama: got " + std::to_string(options.heads) + " heads, " +
                    std::to_string(options.key_value_heads) + " key_value_heads and a width of " +
                    std::to_string(options.width) +
                    "; expected the key_value_heads to divide the heads, and twice the heads to divide the width");
    }
    if (options.depth < 1) throw Error("Llama: depth is " + std::to_string(options.depth) + "; expected 1 or more");
    if (!(options.rope_theta > 0))
        throw Error("Llama: rope_theta is " + std::to_string(options.rope_theta) + "; expected it above 0");
    return options;
}

inline nn::Linear dense(std::int64_t in, std::int64_t out) { return {in, out, {.bias = false}}; }

/// The rotary embedding of one call, which all blocks share.
struct Rotation {
    Tensor cosines;
    Tensor sines;  ///< Negated in the first half.

    Rotation(std::int64_t first, std::int64_t count, const models::LlamaOptions& options) {
        const std::int64_t half = options.width / options.heads / 2;
        const Tensor speeds = pow(options.rope_theta, arange(half, DType::Float64) / -half);
        const Tensor angles = unsqueeze(arange(count, DType::Float64) + first, 1) * speeds;
        cosines = cos(concat({angles, angles}, 1)).to(DType::Float32);
        sines = sin(concat({-angles, angles}, 1)).to(DType::Float32);
    }

    /// Turns each pair of features i and i + half by its angle.
    Tensor operator()(const Tensor& x) const {
        return (x * cosines + roll(x, {x.size(-1) / 2}, {-1}) * sines).to(x.dtype());
    }
};

struct Attention : nn::Module {
    explicit Attention(const models::LlamaOptions& options)
        : width(options.width), head(width / options.heads), shared(options.key_value_heads * head) {}

    std::int64_t width;
    std::int64_t head;
    std::int64_t shared;
    TILEGRAD_CHILD(q_proj, dense(width, width));
    TILEGRAD_CHILD(k_proj, dense(width, shared));
    TILEGRAD_CHILD(v_proj, dense(width, shared));
    TILEGRAD_CHILD(o_proj, dense(width, width));

    Tensor attend(const Tensor& x, const Rotation& rotated, models::CausalAttention& attention) {
        const auto heads = [&](const Tensor& y) {
            return transpose(reshape(y, {-1, y.size(1), y.size(2) / head, head}), 1, 2);
        };
        const Tensor query = rotated(heads(q_proj(x)));
        const Tensor key = rotated(heads(k_proj(x)));
        const Tensor mixed = attention(query, key, heads(v_proj(x)));
        return o_proj(flatten(transpose(mixed, 1, 2), 2));
    }
};

struct Mlp : nn::Module {
    explicit Mlp(const models::LlamaOptions& sizes) : options(sizes) {}

    models::LlamaOptions options;
    TILEGRAD_CHILD(gate_proj, dense(options.width, options.hidden));
    TILEGRAD_CHILD(up_proj, dense(options.width, options.hidden));
    TILEGRAD_CHILD(down_proj, dense(options.hidden, options.width));

    Tensor forward(Tensor x) override { return down_proj(silu(gate_proj(x)) * up_proj(x)); }
};

struct Block : nn::Module {
    explicit Block(const models::LlamaOptions& sizes) : options(sizes) {}

    models::LlamaOptions options;
    TILEGRAD_CHILD(self_attn, Attention(options));
    TILEGRAD_CHILD(mlp, Mlp(options));
    TILEGRAD_CHILD(input_layernorm, nn::RMSNorm(options.width, {.eps = options.eps}));
    TILEGRAD_CHILD(post_attention_layernorm, nn::RMSNorm(options.width, {.eps = options.eps}));

    Tensor run(const Tensor& x, const Rotation& rotation, models::CausalAttention& attention) {
        return call([&] {
            const Tensor y = self_attn.attend(input_layernorm(x), rotation, attention) + x;
            return mlp(post_attention_layernorm(y)) + y;
        });
    }
};

struct Decoder : nn::Module {
    explicit Decoder(const models::LlamaOptions& sizes) : options(checked(sizes)) {
        nn::init::normal(embed_tokens.weight, 0, 0.02);
    }

    models::LlamaOptions options;
    TILEGRAD_CHILD(embed_tokens, nn::Embedding(options.vocabulary, options.width));
    TILEGRAD_CHILD(layers, nn::ModuleList<Block>(options.depth, options));
    TILEGRAD_CHILD(norm, nn::RMSNorm(options.width, {.eps = options.eps}));
};

}  // namespace tilegrad::detail::llama

namespace tilegrad::models {

/// A decoder-only transformer with rotary position embeddings, grouped-query attention, RMSNorm and a gated MLP.
class Llama : public LanguageModel {
public:
    explicit Llama(const LlamaOptions& options = {})
        : LanguageModel(options.depth),
          model(add("model", detail::llama::Decoder(options))),
          lm_head(options.tied ? nullptr
                               : &add("lm_head", detail::llama::dense(options.width, options.vocabulary))) {}

private:
    Tensor features_of(const Tensor& tokens, CausalAttention& attention) override {
        const detail::llama::Rotation rotation(attention.first(), tokens.size(1), model.options);
        Tensor x = model.embed_tokens(tokens);
        for (auto& layer : model.layers) x = layer.run(x, rotation, attention);
        return model.norm(x);
    }

    Tensor logits_of(const Tensor& x) override {
        return lm_head != nullptr ? (*lm_head)(x) : linear(x, model.embed_tokens.weight);
    }

    detail::llama::Decoder& model;
    nn::Linear* lm_head;  ///< Null if the head is tied.
};

}  // namespace tilegrad::models
