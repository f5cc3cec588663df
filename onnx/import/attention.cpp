// Attention and its position embedding.
#include "tilegrad/ops/linear/attention.hpp"

#include <cmath>
#include <limits>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/onnx/import/node_reader.hpp"
#include "tilegrad/ops/elementwise/activation.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/indexing/indexing.hpp"
#include "tilegrad/ops/linear/matmul.hpp"
#include "tilegrad/ops/reduction/softmax.hpp"
#include "tilegrad/ops/shape/concat.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail::onnx {
namespace {

constexpr double hidden_score = -std::numeric_limits<double>::infinity();

/// (N, L, heads * E) as (N, heads, L, E).
Tensor split_heads(const Tensor& x, std::int64_t heads) {
    require(heads > 0 && x.size(2) % heads == 0, "heads", "{} do not divide an input of shape {}", heads,
            x.shape());
    return transpose(reshape(x, {x.size(0), x.size(1), heads, x.size(2) / heads}), 1, 2);
}

Tensor join_heads(const Tensor& x) { return flatten(transpose(x, 1, 2), 2); }

/// How far a query sees to each side of its own position. A negative reach has no end.
struct Reach {
    std::int64_t left;
    std::int64_t right;
};

/// `mask`, which may be missing, without the keys that are not `visible`.
Tensor restricted(const Tensor& mask, const Tensor& visible) {
    if (!mask.defined()) return visible;
    return mask.dtype() == DType::Bool ? logical_and(mask, visible) : where(visible, mask, hidden_score);
}

/// The node's mask, with its reach and the lengths of its sequences. The queries follow `past` keys.
Tensor whole_mask(Tensor mask, Reach reach, std::int64_t queries, std::int64_t keys, std::int64_t past,
                  const Tensor& lengths) {
    if (mask.defined() && mask.rank() > 0 && mask.size(-1) != 1 && mask.size(-1) < keys) {
        mask =
            pad(mask, {0, keys - mask.size(-1)}, PadMode::Constant, is_floating(mask.dtype()) ? hidden_score : 0);
    }
    if (reach.left < 0 && reach.right < 0 && !lengths.defined()) return mask;
    const Tensor key = arange(keys);
    Tensor query = unsqueeze(arange(queries), 1) + past;
    if (lengths.defined()) {
        const Tensor ends = reshape(lengths, {-1, 1, 1, 1});
        mask = restricted(mask, key < ends);
        query = query + ends - queries;
    }
    if (reach.left >= 0) mask = restricted(mask, query - key <= reach.left);
    if (reach.right >= 0) mask = restricted(mask, key - query <= reach.right);
    return mask;
}

/// Attention with its scores held whole. It gives the output, and the scores at one of four stages.
Tensors attend_in_stages(const Tensors& qkv, const AttentionOptions& options, double softcap, std::int64_t stage) {
    const DType dtype = qkv[0].dtype();
    const DType wide = promote(dtype, DType::Float32);
    const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(qkv[0].size(-1))));
    Tensors stages{matmul(qkv[0].to(wide), transpose(qkv[1].to(wide))) * scale};
    stages.push_back(softcap == 0 ? stages[0] : tanh(stages[0] / softcap) * softcap);
    const Tensor& mask = options.mask;
    stages.push_back(!mask.defined()               ? stages[1]
                     : mask.dtype() == DType::Bool ? where(mask, stages[1], hidden_score)
                                                   : stages[1] + mask);
    stages.push_back(masked_softmax(stages[2]));
    return {matmul(stages[3], qkv[2].to(wide)).to(dtype), stages[stage].to(dtype)};
}

Step import_attention(NodeReader& node) {
    node.ignore({"softmax_precision"});
    if (node.has_input(4) != node.has_input(5)) node.refuse("only one of past_key and past_value");
    const std::int64_t stage = node.integer("qk_matmul_output_mode", 0);
    if (stage < 0 || stage > 3) node.refuse(fmt::format("qk_matmul_output_mode {}", stage));
    Reach reach{node.integer("left_window_size", -1), node.integer("right_window_size", -1)};
    if (node.flag("is_causal")) reach.right = 0;
    AttentionOptions common;
    if (node.has("scale")) common.scale = node.real("scale", 1);
    const double softcap = node.real("softcap", 0);
    const bool holds_scores = softcap != 0 || node.has_output(3);
    return [=, query_heads = node.integer("q_num_heads", 0),
            key_heads = node.integer("kv_num_heads", 0)](Arguments& x) {
        const bool packed = x[0].rank() == 3;
        Tensors qkv(x.begin(), x.begin() + 3);
        Tensors results(4);
        for (std::size_t i = 0; i < 3; ++i) {
            if (packed) qkv[i] = split_heads(qkv[i], i == 0 ? query_heads : key_heads);
            if (i > 0 && x[i + 3].defined()) qkv[i] = concat({x[i + 3], qkv[i]}, 2);
            results[i] = qkv[i];
            require(qkv[i].rank() == 4 && qkv[i].size(1) > 0 && qkv[0].size(1) % qkv[i].size(1) == 0, "heads",
                    "an input has shape {} and the query {}; expected (N, heads, L, E), with heads that divide the "
                    "query's",
                    qkv[i].shape(), qkv[0].shape());
            if (qkv[i].size(1) < qkv[0].size(1))
                qkv[i] = repeat_interleave(qkv[i], qkv[0].size(1) / qkv[i].size(1), 1);
        }
        const std::int64_t past = x[4].defined() ? x[4].size(2) : 0;
        const DType dtype = x[0].dtype();
        // A mask of integers is added to the scores, as one of floats is.
        if (x[3].defined() && x[3].dtype() != DType::Bool && !is_floating(x[3].dtype())) x[3] = x[3].to(dtype);
        AttentionOptions options = common;
        // The kernel skips the hidden half if it is told, and not if it is given a mask.
        options.is_causal = !holds_scores && reach.right == 0 && past == 0 && !x[6].defined();
        options.mask = whole_mask(x[3], {reach.left, options.is_causal ? -1 : reach.right}, qkv[0].size(2),
                                  qkv[1].size(2), past, x[6]);
        if (holds_scores) {
            const Tensors both = attend_in_stages(qkv, options, softcap, stage);
            results[0] = both[0];
            results[3] = both[1];
        } else {
            results[0] = scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], options);
            if (qkv[2].dtype() != dtype) results[0] = results[0].to(dtype);
        }
        if (packed) results[0] = join_heads(results[0]);
        return results;
    };
}

Step import_rotary_embedding(NodeReader& node) {
    return [interleaved = node.flag("interleaved"), heads = node.integer("num_heads", 0),
            listed = node.integer("rotary_embedding_dim", 0)](Arguments& x) {
        const bool packed = x[0].rank() == 3;
        const Tensor all = packed ? split_heads(x[0], heads) : x[0];
        const std::int64_t turned = listed == 0 ? all.size(3) : listed;
        require(turned >= 0 && turned <= all.size(3) && turned % 2 == 0 && x[1].size(-1) == turned / 2 &&
                    x[1].shape() == x[2].shape(),
                "rotation", "caches of shapes {} and {} cannot turn {} of the {} features of a head", x[1].shape(),
                x[2].shape(), turned, all.size(3));
        const auto for_heads = [&](const Tensor& cache) {
            return unsqueeze(x[3].defined() ? index_select(cache, 0, x[3]) : cache, 1);
        };
        const Tensor cosine = for_heads(x[1]);
        const Tensor sine = for_heads(x[2]);
        const Tensor a = interleaved ? slice(all, 3, 0, turned, 2) : slice(all, 3, 0, turned / 2);
        const Tensor b = interleaved ? slice(all, 3, 1, turned, 2) : slice(all, 3, turned / 2, turned);
        const Tensor pairs = stack({a * cosine - b * sine, a * sine + b * cosine}, interleaved ? 4 : 3);
        const Tensor y = concat({flatten(pairs, 3), slice(all, 3, turned, all.size(3))}, 3);
        return packed ? join_heads(y) : y;
    };
}

constexpr Importer attention_table[] = {
    {"Attention",
     {.required = 3, .optional = 4, .trained = 0b110111, .outputs = 4, .trainable = 0b1000},
     import_attention},
    {"RotaryEmbedding", {.required = 3, .optional = 1, .trained = 1, .trainable = 0b110}, import_rotary_embedding},
};

}  // namespace

std::span<const Importer> attention_importers() { return attention_table; }

}  // namespace tilegrad::detail::onnx
