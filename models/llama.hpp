// Llama (Touvron et al., 2023), with the parameter names of transformers' LlamaForCausalLM.
#pragma once

#include <algorithm>
#include <vector>

#include "tilegrad/tilegrad.hpp"

namespace tilegrad::models {

/// The size of a Llama. The defaults give that of SmolLM2-135M.
struct LlamaOptions {
    std::int64_t vocabulary = 49152;   ///< The number of different tokens.
    std::int64_t depth = 30;           ///< The number of blocks.
    std::int64_t width = 576;          ///< The features of a token.
    std::int64_t hidden = 1536;        ///< The features inside a block's MLP.
    std::int64_t heads = 9;            ///< Of the queries. Each gets an even number of the features.
    std::int64_t key_value_heads = 3;  ///< They must divide the heads.
    double rope_theta = 100000;        ///< The base of the rotary embedding's wavelengths.
    double eps = 1e-5;                 ///< Of the norms.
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

/// What all blocks need to know of where the tokens stand.
struct Positions {
    std::int64_t first;
    Tensor cosines;
    Tensor sines;  ///< Negated in the first half.
    AttentionOptions attention{.enable_gqa = true};

    Positions(std::int64_t earlier, std::int64_t count, const models::LlamaOptions& options) : first(earlier) {
        const std::int64_t half = options.width / options.heads / 2;
        const Tensor speeds = pow(options.rope_theta, arange(half, DType::Float64) / -half);
        const Tensor angles = unsqueeze(arange(count, DType::Float64) + first, 1) * speeds;
        cosines = cos(concat({angles, angles}, 1)).to(DType::Float32);
        sines = sin(concat({-angles, angles}, 1)).to(DType::Float32);
        attention.is_causal = first == 0;
        if (first > 0 && count > 1) attention.mask = arange(first + count) <= unsqueeze(arange(count) + first, 1);
    }

    /// Turns each pair of features i and i + half by its angle.
    Tensor rotated(const Tensor& x) const {
        return (x * cosines + roll(x, {x.size(-1) / 2}, {-1}) * sines).to(x.dtype());
    }
};

/// The keys or the values (N, heads, room, features) of one block's earlier tokens.
struct Past {
    Tensor stored;

    /// Puts `latest` behind the first `length` tokens, and gives all of them.
    Tensor with(std::int64_t length, const Tensor& latest) {
        const std::int64_t end = length + latest.size(2);
        if (length == 0 || end > stored.size(2)) {
            const Tensor earlier = stored;
            stored = zeros({latest.size(0), latest.size(1), 2 * end, latest.size(3)}, latest.dtype());
            if (length > 0) slice(stored, 2, 0, length).copy_from(slice(earlier, 2, 0, length));
        }
        slice(stored, 2, length, end).copy_from(latest);
        return slice(stored, 2, 0, end);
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

    /// `past` is null, or points to that of the keys and that of the values.
    Tensor attend(const Tensor& x, const Positions& positions, Past* past) {
        const auto heads = [&](const Tensor& y) {
            return transpose(reshape(y, {-1, y.size(1), y.size(2) / head, head}), 1, 2);
        };
        const Tensor query = positions.rotated(heads(q_proj(x)));
        Tensor key = positions.rotated(heads(k_proj(x)));
        Tensor value = heads(v_proj(x));
        if (past != nullptr) {
            key = past[0].with(positions.first, key);
            value = past[1].with(positions.first, value);
        }
        const Tensor mixed = scaled_dot_product_attention(query, key, value, positions.attention);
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

    Tensor run(const Tensor& x, const Positions& positions, Past* past) {
        return call([&] {
            const Tensor y = self_attn.attend(input_layernorm(x), positions, past) + x;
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

/// The keys and values of the tokens that one `Llama` has seen, so that it need not run on them again.
class KeyValueCache {
public:
    KeyValueCache() = default;
    // A copy would write its tokens over those of the original.
    KeyValueCache(const KeyValueCache&) = delete;
    KeyValueCache& operator=(const KeyValueCache&) = delete;

    /// The number of tokens in each sequence.
    std::int64_t length() const { return length_; }
    /// Forgets all tokens after the first `length`.
    void truncate(std::int64_t length) {
        if (length < 0) throw Error("truncate: the length is " + std::to_string(length) + "; expected 0 or more");
        length_ = std::min(length, length_);
    }

private:
    friend class Llama;
    std::vector<detail::llama::Past> past_;
    std::int64_t length_ = 0;
};

/// Gives logits (N, L, vocabulary) of the next token, for int64 tokens (N, L).
class Llama : public nn::Module {
public:
    explicit Llama(const LlamaOptions& options = {})
        : model(add("model", detail::llama::Decoder(options))),
          lm_head(options.tied ? nullptr
                               : &add("lm_head", detail::llama::dense(options.width, options.vocabulary))) {}

    using Module::operator();
    /// The logits for `tokens` that follow those in `cache`, to which it adds them.
    Tensor operator()(const Tensor& tokens, KeyValueCache& cache) {
        return call([&] { return logits(tokens, &cache); });
    }
    Tensor forward(Tensor tokens) override { return logits(tokens, nullptr); }

private:
    Tensor logits(const Tensor& tokens, KeyValueCache* cache) {
        if (tokens.rank() != 2 || tokens.size(1) < 1)
            throw Error("Llama: the tokens have shape " + to_string(tokens.shape()) +
                        "; expected (N, L) with L > 0");
        if (cache != nullptr) prepare(*cache, tokens.size(0));
        const detail::llama::Positions positions(cache != nullptr ? cache->length_ : 0, tokens.size(1),
                                                 model.options);
        Tensor x = model.embed_tokens(tokens);
        for (std::int64_t i = 0; i < model.layers.size(); ++i)
            x = model.layers[i].run(x, positions, cache != nullptr ? &cache->past_[2 * i] : nullptr);
        x = lm_head != nullptr ? (*lm_head)(model.norm(x)) : linear(model.norm(x), model.embed_tokens.weight);
        if (cache != nullptr) cache->length_ += tokens.size(1);
        return x;
    }

    void prepare(KeyValueCache& cache, std::int64_t batch) const {
        const std::int64_t count = 2 * model.layers.size();
        if (cache.length_ == 0) return cache.past_.resize(count);
        if (std::ssize(cache.past_) == count && cache.past_[0].stored.size(0) == batch) return;
        throw Error("Llama: the cache holds " + std::to_string(cache.past_[0].stored.size(0)) + " sequences for " +
                    std::to_string(cache.past_.size() / 2) + " blocks; expected " + std::to_string(batch) +
                    " for " + std::to_string(count / 2) + ". Start a new cache");
    }

    detail::llama::Decoder& model;
    nn::Linear* lm_head;  ///< Null if the head is tied.
};

}  // namespace tilegrad::models
