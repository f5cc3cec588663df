#include "tilegrad/nn/attention.hpp"

#include <limits>

#include "tilegrad/nn/layer_support.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/linear/attention.hpp"
#include "tilegrad/ops/linear/matmul.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::nn {
namespace {

constexpr std::string_view attention_layer = "MultiheadAttention";
constexpr double masked_score = -std::numeric_limits<double>::infinity();

Tensor xavier_weight(std::int64_t out, std::int64_t in) {
    Tensor weight = empty({out, detail::checked_count(attention_layer, "the number of features", in)});
    init::xavier_uniform(weight);
    return weight;
}

/// `mask` as what it adds to the scores.
Tensor additive(std::string_view role, const Tensor& mask, DType dtype) {
    if (is_floating(mask.dtype())) return mask.to(dtype);
    detail::require(mask.dtype() == DType::Bool, attention_layer,
                    "the {} mask is {}, expected bool or a floating dtype", role, mask.dtype());
    return masked_fill(zeros({}, dtype), mask, masked_score);
}

/// All the masks as the options of one call, for `scores` of shape (N, heads, L, S).
AttentionOptions merged(const AttentionMasks& masks, const Shape& scores, DType dtype) {
    const Shape plane{scores[2], scores[3]};
    Tensor sum;
    const auto include = [&](const Tensor& mask) { sum = sum.defined() ? sum + mask : mask; };
    if (masks.attention.defined()) {
        const Shape per_head{scores[0] * scores[1], scores[2], scores[3]};
        const Shape& shape = masks.attention.shape();
        detail::require(shape == plane || shape == per_head, attention_layer,
                        "the attention mask has shape {}, expected {} or {}", shape, plane, per_head);
        include(reshape(additive("attention", masks.attention, dtype), shape == plane ? plane : scores));
    }
    if (masks.key_padding.defined()) {
        const Shape per_sample{scores[0], scores[3]};
        const Shape& shape = masks.key_padding.shape();
        detail::require(shape == per_sample || (scores[0] == 1 && shape == Shape{scores[3]}), attention_layer,
                        "the key padding mask has shape {}, expected {}", shape, per_sample);
        include(reshape(additive("key padding", masks.key_padding, dtype), {scores[0], 1, 1, scores[3]}));
    }
    return {.mask = sum, .is_causal = masks.is_causal};
}

}  // namespace

MultiheadAttention::MultiheadAttention(std::int64_t features, std::int64_t heads,
                                       const MultiheadAttentionOptions& options)
    : in_proj_weight(add_parameter("in_proj_weight", {})),
      q_proj_weight(add_parameter("q_proj_weight", {})),
      k_proj_weight(add_parameter("k_proj_weight", {})),
      v_proj_weight(add_parameter("v_proj_weight", {})),
      in_proj_bias(add_parameter("in_proj_bias", {})),
      out_proj(add("out_proj", Linear(detail::checked_count(attention_layer, "features", features), features,
                                      {.bias = options.bias}))),
      heads_(detail::checked_count(attention_layer, "heads", heads)),
      options_(options) {
    detail::require(features % heads == 0, attention_layer, "{} heads do not divide {} features", heads, features);
    detail::checked_probability(attention_layer, options.dropout);
    const std::int64_t key_features = options.key_features.value_or(features);
    const std::int64_t value_features = options.value_features.value_or(features);
    if (key_features == features && value_features == features) {
        in_proj_weight = xavier_weight(3 * features, features).set_requires_grad();
    } else {
        q_proj_weight = xavier_weight(features, features).set_requires_grad();
        k_proj_weight = xavier_weight(features, key_features).set_requires_grad();
        v_proj_weight = xavier_weight(features, value_features).set_requires_grad();
    }
    if (options.bias) {
        in_proj_bias = zeros({3 * features}).set_requires_grad();
        out_proj.bias.fill(0);
    }
    to(options.dtype);
}

Tensor MultiheadAttention::operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                      const AttentionMasks& masks) {
    return call([&] { return attend(query, key, value, masks); });
}

Tensors MultiheadAttention::project(const Tensor& query, const Tensor& key, const Tensor& value) const {
    const bool packed = in_proj_weight.defined();
    if (packed && &query.body() == &key.body() && &key.body() == &value.body()) {
        return chunk(linear(query, in_proj_weight, in_proj_bias), 3, -1);
    }
    const Tensors weights =
        packed ? chunk(in_proj_weight, 3) : Tensors{q_proj_weight, k_proj_weight, v_proj_weight};
    const Tensors biases = in_proj_bias.defined() ? chunk(in_proj_bias, 3) : Tensors(3);
    return {linear(query, weights[0], biases[0]), linear(key, weights[1], biases[1]),
            linear(value, weights[2], biases[2])};
}

Tensor MultiheadAttention::attend(const Tensor& query, const Tensor& key, const Tensor& value,
                                  const AttentionMasks& masks) {
    const int rank = query.rank();
    const int batch_axis = options_.batch_first ? 0 : 1;
    const bool ranks_fit = (rank == 2 || rank == 3) && key.rank() == rank && value.rank() == rank;
    detail::require(
        ranks_fit && (rank == 2 || (key.size(batch_axis) == query.size(batch_axis) &&
                                    value.size(batch_axis) == query.size(batch_axis))),
        attention_layer, "got query {}, key {} and value {}, expected each as {} with one N, or as (L, features)",
        query.shape(), key.shape(), value.shape(), options_.batch_first ? "(N, L, features)" : "(L, N, features)");

    Tensors heads = project(query, key, value);
    for (Tensor& x : heads) {
        if (rank == 2) x = unsqueeze(x, batch_axis);
        x = permute(reshape(x, {x.size(0), x.size(1), heads_, x.size(2) / heads_}),
                    {batch_axis, 2, 1 - batch_axis, 3});
    }
    AttentionOptions options = merged(masks, {heads[0].size(0), heads_, heads[0].size(2), heads[1].size(2)},
                                      detail::compute_dtype(heads[0].dtype()));
    options.dropout = is_training() ? options_.dropout : 0;
    const Tensor mixed = scaled_dot_product_attention(heads[0], heads[1], heads[2], options);
    return out_proj(
        reshape(permute(mixed, options_.batch_first ? Ints{0, 2, 1, 3} : Ints{2, 0, 1, 3}), query.shape()));
}

std::string MultiheadAttention::describe() const {
    return fmt::format("{}({}, {} heads)", attention_layer, out_proj.weight.size(0), heads_);
}

}  // namespace tilegrad::nn
