#include "tilegrad/nn/transformer.hpp"

#include "tilegrad/ops/elementwise/activation.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/dropout.hpp"

namespace tilegrad::nn {
namespace {

MultiheadAttention new_attention(std::int64_t features, std::int64_t heads, const TransformerOptions& options) {
    return {
        features, heads, {.dropout = options.dropout, .bias = options.bias, .batch_first = options.batch_first}};
}

LayerNorm new_norm(std::int64_t features, const TransformerOptions& options) {
    return LayerNorm(features, {.eps = options.layer_norm_eps, .bias = options.bias});
}

/// The steps that both layers are made of.
struct Branches {
    const TransformerOptions& options;
    bool training;

    template <class Branch>
    Tensor with_skip(const Tensor& x, LayerNorm& norm, const Branch& branch) const {
        if (options.norm_first) return x + dropout(branch(norm(x)), options.dropout, training);
        return norm(x + dropout(branch(x), options.dropout, training));
    }

    Tensor self_attention(const Tensor& x, LayerNorm& norm, MultiheadAttention& attention,
                          const AttentionMasks& masks) const {
        return with_skip(x, norm, [&](const Tensor& input) { return attention(input, input, input, masks); });
    }

    Tensor feed_forward(const Tensor& x, LayerNorm& norm, Linear& widen, Linear& narrow) const {
        return with_skip(x, norm, [&](const Tensor& input) {
            const Tensor wide = options.activation ? options.activation(widen(input)) : relu(widen(input));
            return narrow(dropout(wide, options.dropout, training));
        });
    }
};

}  // namespace

TransformerEncoderLayer::TransformerEncoderLayer(std::int64_t features, std::int64_t heads,
                                                 const TransformerOptions& options)
    : self_attn(add("self_attn", new_attention(features, heads, options))),
      linear1(add("linear1", Linear(features, options.feedforward, {options.bias}))),
      linear2(add("linear2", Linear(options.feedforward, features, {options.bias}))),
      norm1(add("norm1", new_norm(features, options))),
      norm2(add("norm2", new_norm(features, options))),
      options_(options) {
    to(options.dtype);
}

Tensor TransformerEncoderLayer::operator()(const Tensor& x, const AttentionMasks& masks) {
    return call([&] { return encode(x, masks); });
}

Tensor TransformerEncoderLayer::encode(const Tensor& x, const AttentionMasks& masks) {
    const Branches branches{options_, is_training()};
    return branches.feed_forward(branches.self_attention(x, norm1, self_attn, masks), norm2, linear1, linear2);
}

TransformerDecoderLayer::TransformerDecoderLayer(std::int64_t features, std::int64_t heads,
                                                 const TransformerOptions& options)
    : self_attn(add("self_attn", new_attention(features, heads, options))),
      multihead_attn(add("multihead_attn", new_attention(features, heads, options))),
      linear1(add("linear1", Linear(features, options.feedforward, {options.bias}))),
      linear2(add("linear2", Linear(options.feedforward, features, {options.bias}))),
      norm1(add("norm1", new_norm(features, options))),
      norm2(add("norm2", new_norm(features, options))),
      norm3(add("norm3", new_norm(features, options))),
      options_(options) {
    to(options.dtype);
}

Tensor TransformerDecoderLayer::operator()(const Tensor& x, const Tensor& memory, const AttentionMasks& masks,
                                           const AttentionMasks& memory_masks) {
    return call([&] {
        const Branches branches{options_, is_training()};
        const Tensor informed = branches.with_skip(
            branches.self_attention(x, norm1, self_attn, masks), norm2,
            [&](const Tensor& query) { return multihead_attn(query, memory, memory, memory_masks); });
        return branches.feed_forward(informed, norm3, linear1, linear2);
    });
}

}  // namespace tilegrad::nn
