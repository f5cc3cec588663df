// GPT-2 (Radford et al., 2019), with the parameter names of transformers' GPT2Model. Its linear layers have weights
// of shape (out, in), like every `nn::Linear`. Published files store them transposed.
#pragma once

#include <cmath>

#include "tilegrad/models/language_model.hpp"

namespace tilegrad::models {

/// The size of a GPT-2. The defaults give the smallest published one, of 124M parameters.
struct Gpt2Options {
    std::int64_t vocabulary = 50257;                   ///< The vocabulary size.
    std::int64_t positions = 1024;                     ///< The maximum sequence length.
    std::int64_t depth = 12;                           ///< The number of blocks.
    std::int64_t width = 768;                          ///< The embedding size.
    std::int64_t heads = 12;                           ///< The number of attention heads. It must divide `width`.
    GeluApproximation gelu = GeluApproximation::Tanh;  ///< Whether the GELU is exact or approximated.
    double embedding_dropout = 0;  ///< The dropout probability of the summed token and position embeddings.
    double attention_dropout = 0;  ///< The dropout probability of the attention weights.
    double residual_dropout = 0;   ///< The dropout probability of each residual branch.
};

}  // namespace tilegrad::models

namespace tilegrad::detail::gpt2 {

constexpr double spread = 0.02;

inline models::Gpt2Options checked(const models::Gpt2Options& options) {
    if (options.heads < 1 || options.width % options.heads != 0) {
        throw Error("Gpt2: got " + std::to_string(options.heads) + " heads; expected a divisor of the width, " +
                    std::to_string(options.width));
    }
    if (options.depth < 1) throw Error("Gpt2: depth is " + std::to_string(options.depth) + "; expected 1 or more");
    return options;
}

inline nn::Linear dense(std::int64_t in, std::int64_t out, double stddev = spread) {
    nn::Linear layer(in, out);
    nn::init::normal(layer.weight, 0, stddev);
    layer.bias.fill(0);
    return layer;
}

/// The last layer of a residual branch. Its initial weights shrink with the model's depth.
inline nn::Linear projection(std::int64_t in, const models::Gpt2Options& options) {
    return dense(in, options.width, spread / std::sqrt(2 * static_cast<double>(options.depth)));
}

/// The mode is read only if there is dropout, so that a layer without it does not depend on its mode.
inline double dropout_of(const nn::Module& layer, double probability) {
    return probability != 0 && layer.is_training() ? probability : 0;
}

inline Tensor dropped(const nn::Module& layer, const Tensor& x, double probability) {
    return dropout_of(layer, probability) != 0 ? dropout(x, probability) : x;
}

struct Attention : nn::Module {
    explicit Attention(const models::Gpt2Options& sizes) : options(sizes) {}

    models::Gpt2Options options;
    TILEGRAD_CHILD(c_attn, dense(options.width, 3 * options.width));
    TILEGRAD_CHILD(c_proj, projection(options.width, options));

    Tensor attend(const Tensor& x, models::CausalAttention& attention) {
        return call([&] {
            Tensors parts = chunk(c_attn(x), 3, -1);
            for (Tensor& part : parts)
                part =
                    transpose(reshape(part, {-1, x.size(1), options.heads, options.width / options.heads}), 1, 2);
            const Tensor mixed =
                attention(parts[0], parts[1], parts[2], dropout_of(*this, options.attention_dropout));
            return c_proj(flatten(transpose(mixed, 1, 2), 2));
        });
    }
};

struct Block : nn::Module {
    explicit Block(const models::Gpt2Options& sizes) : options(sizes) {
        mlp.push_back("c_fc", dense(options.width, 4 * options.width));
        mlp.push_back("act", nn::GELU(options.gelu));
        mlp.push_back("c_proj", projection(4 * options.width, options));
    }

    models::Gpt2Options options;
    TILEGRAD_CHILD(ln_1, nn::LayerNorm(options.width));
    TILEGRAD_CHILD(attn, Attention(options));
    TILEGRAD_CHILD(ln_2, nn::LayerNorm(options.width));
    TILEGRAD_CHILD(mlp, nn::Sequential());

    Tensor run(const Tensor& x, models::CausalAttention& attention) {
        return call([&] {
            const Tensor y = dropped(*this, attn.attend(ln_1(x), attention), options.residual_dropout) + x;
            return dropped(*this, mlp(ln_2(y)), options.residual_dropout) + y;
        });
    }
};

}  // namespace tilegrad::detail::gpt2

namespace tilegrad::models {

/// A decoder-only transformer with learned position embeddings. The output head shares the token embedding's
/// weight.
class Gpt2 : public LanguageModel {
public:
    explicit Gpt2(const Gpt2Options& options = {})
        : LanguageModel(options.depth, options.positions), options_(detail::gpt2::checked(options)) {
        nn::init::normal(wte.weight, 0, detail::gpt2::spread);
        nn::init::normal(wpe.weight, 0, detail::gpt2::spread);
        while (h.size() < options.depth) h.push_back(detail::gpt2::Block(options));
    }

private:
    Tensor features_of(const Tensor& tokens, CausalAttention& attention) override {
        const Tensor positions = slice(wpe.weight, 0, attention.first(), attention.first() + tokens.size(1));
        Tensor x = detail::gpt2::dropped(*this, wte(tokens) + positions, options_.embedding_dropout);
        for (auto& block : h) x = block.run(x, attention);
        return ln_f(x);
    }

    Tensor logits_of(const Tensor& x) override { return linear(x, wte.weight); }

    Gpt2Options options_;
    TILEGRAD_CHILD(wte, nn::Embedding(options_.vocabulary, options_.width));
    TILEGRAD_CHILD(wpe, nn::Embedding(options_.positions, options_.width));
    TILEGRAD_CHILD(h, nn::ModuleList<detail::gpt2::Block>());
    TILEGRAD_CHILD(ln_f, nn::LayerNorm(options_.width));
};

}  // namespace tilegrad::models
