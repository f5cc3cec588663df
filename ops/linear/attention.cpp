#include "tilegrad/ops/linear/attention.hpp"

#include <cmath>
#include <limits>

#include "tilegrad/autograd/autocast.hpp"
#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/primitives/call.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/dropout.hpp"
#include "tilegrad/ops/elementwise/strong_zeros.hpp"
#include "tilegrad/ops/linear/matmul.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"
#include "tilegrad/ops/reduction/softmax.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad {
namespace detail {
namespace {

constexpr std::string_view attention_name = "scaled_dot_product_attention";

Shape with_matrix(Shape leading, std::int64_t rows, std::int64_t columns) {
    leading.push_back(rows);
    leading.push_back(columns);
    return leading;
}

/// The leading axes of the scores.
Shape heads_of(const Tensor& query, const Tensor& key) {
    return broadcast_shapes(attention_name, leading_axes(query), leading_axes(key));
}

void check_mask(const Tensor& mask, const Shape& scores) {
    if (!mask.defined()) return;
    require(mask.dtype() == DType::Bool || is_floating(mask.dtype()), attention_name,
            "the mask is {}, but must be bool (true where a query may look) or floating (added to the scores)",
            mask.dtype());
    require(broadcast_shapes(attention_name, scores, mask.shape()) == scores, attention_name,
            "the mask has shape {}, which does not broadcast to the scores' {}", mask.shape(), scores);
}

/// The softmax of the masked scores, whole.
Tensor attention_weights(const Tensor& query, const Tensor& key, const Tensor& mask, double scale, bool is_causal) {
    constexpr double never = -std::numeric_limits<double>::infinity();
    Tensor scores = matmul(widened(query) * scale, transpose(widened(key)));
    if (mask.defined())
        scores =
            mask.dtype() == DType::Bool ? where(mask, scores, never) : add_mask(scores, mask.to(scores.dtype()));
    // A sum, unlike `where`, costs nothing on the way back.
    if (is_causal)
        scores = add_mask(scores, triu(full({scores.size(-2), scores.size(-1)}, never, scores.dtype()), 1));
    return masked_softmax(scores);
}

/// Its output is float32 or float64. Its mask gets no gradient.
struct FusedAttention {
    static constexpr std::string_view name = attention_name;
    static constexpr Saves saves = save::inputs | save::outputs;
    static constexpr std::size_t optional_from = 3;
    /// The composed form saves neither the query, the mask nor the result, so callers may write to those.
    static constexpr bool copies_on_write = true;
    primitive::Attention options;
    Tensor statistics;

    /// The operands, all with the leading axes of the scores.
    struct Operands {
        Operands(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& given_mask)
            : heads(heads_of(query, key)),
              q(for_each_head(query, query.size(-2), query.size(-1))),
              k(for_each_head(key, key.size(-2), key.size(-1))),
              v(for_each_head(value, value.size(-2), value.size(-1))),
              mask(given_mask.defined() ? for_each_head(given_mask, query.size(-2), key.size(-2)) : Tensor()) {}

        Tensor for_each_head(const Tensor& x, std::int64_t rows, std::int64_t columns) const {
            return broadcast_view(name, x, with_matrix(heads, rows, columns));
        }

        Shape heads;
        Tensor q;
        Tensor k;
        Tensor v;
        Tensor mask;
    };

    /// Heads that were cut out of the tokens' features stay that way, so that joining them again copies nothing.
    static Tensor laid_out_like(const Tensor& model, std::int64_t columns, DType dtype) {
        Shape shape = model.shape();
        shape.back() = columns;
        const Ints order = memory_order(model.shape(), model.strides());
        const bool follows = order.back() == model.rank() - 1 && !repeats_elements(model);
        return follows ? new_tensor(name, shape, dtype, order) : new_tensor(name, shape, dtype);
    }

    bool fits(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask) const {
        const Operands x(query, key, value, mask);
        return is_supported(options, {x.q, x.k, x.v, x.mask});
    }

    Tensor forward(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                   const Tensor& random_key) {
        const Operands x(query, key, value, mask);
        const DType dtype = compute_dtype(promote(query.dtype(), promote(key.dtype(), value.dtype())));
        Tensor y = laid_out_like(x.q, value.size(-1), dtype);
        statistics = new_tensor(name, with_matrix(x.heads, 2, query.size(-2)), dtype);
        submit(name, options, {x.q, x.k, x.v, x.mask, random_key}, {y, statistics});
        return y;
    }

    void backward(BackwardStep& step) const {
        // The device may have changed since the forward.
        const bool fuses = !step.is_recorded() && fits(step.input(0), step.input(1), step.input(2), step.input(3));
        const Tensors gradients = fuses ? fused_gradients(step) : composed_gradients(step);
        for (int i = 0; i < 3; ++i) {
            if (step.needs(i)) step.give(i, sum_to(gradients[i], step.input_shape(i)));
        }
    }

    Tensors fused_gradients(const BackwardStep& step) const {
        const Operands x(step.input(0), step.input(1), step.input(2), step.input(3));
        const Tensor dots = unsqueeze(sum(weighted(step.dy(), step.output()), {-1}), -2);
        Tensors result;
        for (const Tensor& input : {x.q, x.k, x.v})
            result.push_back(laid_out_like(input, input.size(-1), statistics.dtype()));
        primitive::Attention back = options;
        back.pass = primitive::Attention::Pass::Gradient;
        submit(name, back, {x.q, x.k, x.v, x.mask, step.input(4), statistics, step.dy(), dots},
               {result[0], result[1], result[2]});
        return result;
    }

    Tensors composed_gradients(const BackwardStep& step) const {
        const Tensor weights =
            attention_weights(step.input(0), step.input(1), step.input(3), options.scale, options.is_causal);
        Tensor noise;
        if (options.dropout > 0) {
            noise = new_tensor(name, weights.shape(), DType::Float32);
            submit(name, primitive::Fill{primitive::Fill::Uniform{24}}, {step.input(4)}, {flat_view(noise)});
        }
        const auto dropped = [&](const Tensor& x) {
            return noise.defined() ? drop_below(x, noise, options.dropout) : x;
        };
        const Tensor d_weights =
            dropped(matrix_product(step.dy(), transpose(widened(step.input(2))), {.first = true}));
        const Tensor dots = sum(multiply(weights, d_weights, {true, true}), {-1}, true);
        const Tensor d_scores = multiply(weights, d_weights - dots, {true, true}) * options.scale;
        return {matrix_product(d_scores, widened(step.input(1)), {.first = true}),
                matrix_product(transpose(d_scores), widened(step.input(0)), {.first = true}),
                matrix_product(transpose(dropped(weights)), step.dy(), {true, true})};
    }

    Attributes attributes() const {
        return {{"scale", options.scale}, {"dropout", options.dropout}, {"is_causal", options.is_causal ? 1 : 0}};
    }

    static Samples samples() {
        const auto with = [](const AttentionOptions& given) {
            return [given](const Tensors& x) {
                const SeedScope same_draws(1);
                return scaled_dot_product_attention(x[0], x[1], x[2], given);
            };
        };
        return {{with({.is_causal = true}),
                 {sample_values({2, 5, 3}), sample_values({2, 6, 3}), sample_values({2, 6, 2})}},
                {with({.mask = sample_values({3, 5}) > -1, .dropout = 0.25, .enable_gqa = true}),
                 {sample_values({4, 3, 2}), sample_values({2, 5, 2}), sample_values({2, 5, 3})}}};
    }
};

/// For leading axes that broadcast.
Tensor attend_heads(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options) {
    const Tensor& mask = options.mask;
    const Shape heads = heads_of(query, key);
    const Shape all_heads = broadcast_shapes(attention_name, heads, leading_axes(value));
    check_mask(mask, with_matrix(all_heads, query.size(-2), key.size(-2)));
    const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(query.size(-1))));
    const FusedAttention op{{primitive::Attention::Pass::Forward, scale, options.dropout, options.is_causal}, {}};
    if (all_heads == heads && query.numel() > 0 && key.numel() > 0 && value.numel() > 0 &&
        !(mask.defined() && is_tracked(mask)) && !needs_composed_ops() && op.fits(query, key, value, mask)) {
        return run_op(op, query, key, value, mask, options.dropout > 0 ? next_random_key() : Tensor());
    }
    const Tensor weights = attention_weights(query, key, mask, scale, options.is_causal);
    return matrix_product(dropout(weights, options.dropout), widened(value), {.first = true});
}

/// Gives the query heads that share a key and a value an axis of their own.
Tensor attend_groups(const Tensor& query, const Tensor& key, const Tensor& value, AttentionOptions options) {
    const std::int64_t groups = key.size(-3);
    const std::int64_t heads = query.size(-3);
    require(groups > 0 && heads % groups == 0 && value.size(-3) == groups, attention_name,
            "query, key and value have {}, {} and {} heads; with enable_gqa, the last two must be equal and divide "
            "the first",
            heads, groups, value.size(-3));
    const auto split = [&](const Tensor& x) {
        if (x.rank() < 3) return x;
        if (x.size(-3) != heads) return unsqueeze(x, -3);
        Shape shape = x.shape();
        shape[x.rank() - 3] = heads / groups;
        shape.insert(shape.end() - 3, groups);
        return reshape(x, shape);
    };
    // The groups of a single token serve as its queries, so each key is read once.
    if (query.size(-2) == 1 && !options.mask.defined() && !options.is_causal)
        return flatten(unsqueeze(attend_heads(squeeze(split(query), -2), key, value, options), -2), -4, -3);
    if (options.mask.defined()) {
        const Shape with_groups = broadcast_shapes(attention_name, leading_axes(split(query)),
                                                   heads_of(unsqueeze(key, -3), unsqueeze(value, -3)));
        Shape scores(with_groups.begin(), with_groups.end() - 1);
        scores.back() = heads;
        check_mask(options.mask, with_matrix(scores, query.size(-2), key.size(-2)));
        options.mask = split(options.mask);
    }
    return flatten(attend_heads(split(query), unsqueeze(key, -3), unsqueeze(value, -3), options), -4, -3);
}

}  // namespace

TILEGRAD_REGISTER_OPS(attention, FusedAttention);

}  // namespace detail

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
    using detail::attention_name;
    detail::require_floating(attention_name, "query", query);
    const int least_rank = options.enable_gqa ? 3 : 2;
    detail::require(query.rank() >= least_rank && key.rank() >= least_rank && value.rank() >= least_rank &&
                        query.size(-1) == key.size(-1) && key.size(-2) == value.size(-2),
                    attention_name,
                    "query, key and value have shapes {}, {} and {}, but must be (..., L, E), (..., S, E) and "
                    "(..., S, V){}",
                    query.shape(), key.shape(), value.shape(),
                    options.enable_gqa ? ", each with an axis of heads" : "");
    detail::require(options.dropout >= 0 && options.dropout <= 1, attention_name,
                    "dropout is {}, but must be in [0, 1]", options.dropout);
    if (detail::autocast_dtype()) {
        const Tensors narrow{detail::autocast_narrow(query), detail::autocast_narrow(key),
                             detail::autocast_narrow(value)};
        const Autocast done(std::nullopt);
        return scaled_dot_product_attention(narrow[0], narrow[1], narrow[2], options);
    }
    const bool has_groups =
        options.enable_gqa && (key.size(-3) != query.size(-3) || value.size(-3) != query.size(-3));
    return (has_groups ? detail::attend_groups(query, key, value, options)
                       : detail::attend_heads(query, key, value, options))
        .to(promote(query.dtype(), promote(key.dtype(), value.dtype())));
}

}  // namespace tilegrad
