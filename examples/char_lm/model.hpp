#pragma once

#include <tilegrad/tilegrad.hpp>

namespace examples {
namespace tg = tilegrad;

struct TransformerShape {
    std::int64_t vocabulary = 256;
    std::int64_t context = 64;
    std::int64_t width = 96;
    std::int64_t heads = 4;
    std::int64_t layers = 3;
    double dropout = 0.1;
};

/// Scores the next token at each position of a (N, L) batch of tokens, from that position and those before it.
struct CharTransformer : tg::nn::Module {
    explicit CharTransformer(const TransformerShape& sizes) : shape(sizes) {
        const tg::nn::TransformerOptions options{.feedforward = 4 * shape.width,
                                                 .dropout = shape.dropout,
                                                 .activation = [](const tg::Tensor& x) { return tg::gelu(x); },
                                                 .batch_first = true,
                                                 .norm_first = true};
        for (std::int64_t i = 0; i < shape.layers; ++i) {
            layers.push_back(tg::nn::TransformerEncoderLayer(shape.width, shape.heads, options));
        }
        // Embeddings start with a variance of 1, which would drown what the layers add.
        tg::nn::init::normal(tokens.weight, 0, 0.1);
        tg::nn::init::normal(positions.weight, 0, 0.1);
    }

    TransformerShape shape;
    TILEGRAD_CHILD(tokens, tg::nn::Embedding(shape.vocabulary, shape.width));
    TILEGRAD_CHILD(positions, tg::nn::Embedding(shape.context, shape.width));
    TILEGRAD_CHILD(layers, tg::nn::ModuleList<tg::nn::TransformerEncoderLayer>());
    TILEGRAD_CHILD(norm, tg::nn::LayerNorm(shape.width));
    TILEGRAD_CHILD(head, tg::nn::Linear(shape.width, shape.vocabulary));

    tg::Tensor forward(tg::Tensor x) override {
        x = tokens(x) + positions(tg::arange(x.size(1)));
        for (auto& layer : layers) x = layer(x, {.is_causal = true});
        return head(norm(x));
    }

    /// The mean cross-entropy of the scores for `x` with the tokens that follow.
    tg::Tensor loss(const tg::Tensor& x, const tg::Tensor& following) {
        return tg::cross_entropy(tg::flatten((*this)(x), 0, 1), tg::flatten(following));
    }
};

}  // namespace examples
