// Ops that carry a state from one part of a sequence to the next.
#include <cmath>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/onnx/import/node_reader.hpp"
#include "tilegrad/ops/common/folding.hpp"
#include "tilegrad/ops/conv/conv.hpp"
#include "tilegrad/ops/elementwise/activation.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/indexing/indexing.hpp"
#include "tilegrad/ops/linear/matmul.hpp"
#include "tilegrad/ops/shape/concat.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail::onnx {
namespace {

/// The state that a node is given, or zeros.
Tensor state_or_zeros(const Tensor& state, const Shape& shape, DType dtype) {
    if (!state.defined()) return zeros(shape, dtype);
    require(state.shape() == shape, "past_state", "it has shape {}; expected {}", state.shape(), shape);
    return state;
}

Step import_tensor_scatter(NodeReader& node) {
    return [listed = node.integer("axis", -2),
            circular = node.choice<bool>("mode", {{"linear", false}, {"circular", true}})](Arguments& x) {
        const int axis = checked_axis("axis", listed, x[0].rank());
        Shape expected = x[0].shape();
        expected[axis] = std::min(x[1].size(axis), expected[axis]);
        require(axis > 0 && x[1].shape() == expected, "update",
                "one of shape {} does not fit axis {} of a cache {}", x[1].shape(), axis, x[0].shape());
        Tensor positions = along_axis(arange(expected[axis]), expected, axis);
        if (x[2].defined()) positions = positions + along_axis(x[2], expected, 0);
        if (circular) positions = remainder(positions, x[0].size(axis));
        return scatter(x[0], axis, broadcast_to(positions, expected), x[1]);
    };
}

Step import_causal_conv(NodeReader& node) {
    return [dilation = node.integer("dilation", 1),
            activates =
                node.choice<bool>("activation", {{"none", false}, {"silu", true}, {"swish", true}})](Arguments& x) {
        require(x[0].rank() == 3 && x[1].rank() == 3 && x[1].size(0) == x[0].size(1), "inputs",
                "they have the shapes {} and {}; expected (N, C, L) and (C, 1, K)", x[0].shape(), x[1].shape());
        const std::int64_t length = x[0].size(2);
        const std::int64_t history = element_count("dilation", {x[1].size(2) - 1, dilation});
        const Tensor all =
            concat({state_or_zeros(x[3], {x[0].size(0), x[0].size(1), history}, x[0].dtype()), x[0]}, 2);
        const Tensor y =
            length == 0 ? x[0] : conv(all, x[1], x[2], {.dilation = {dilation}, .groups = x[0].size(1)});
        return Tensors{activates ? silu(y) : y, slice(all, 2, length, length + history)};
    };
}

/// Runs the recurrence token by token.
struct LinearAttention {
    enum : std::size_t { query, key, value, past_state, decay, rate };

    std::int64_t query_heads;
    std::int64_t key_heads;
    std::int64_t state_heads;
    double scale;
    bool gives_all_states;

    Tensors operator()(Arguments& x) const {
        require(x[query].rank() == 3, "query", "it has shape {}; expected three axes", x[query].shape());
        const std::int64_t batch = x[query].size(0);
        const std::int64_t steps = x[query].size(1);
        const DType wide = compute_dtype(x[query].dtype());
        // (N, T, heads * E) as (N, T, state_heads, heads that share a state, E).
        const auto by_state = [&](std::size_t i, std::int64_t heads) {
            if (!x[i].defined()) return Tensor();
            require(x[i].rank() == 3 && x[i].size(2) > 0 && x[i].size(2) % heads == 0, "heads",
                    "{} do not divide an input of shape {}", heads, x[i].shape());
            const std::int64_t width = x[i].size(2) / heads;
            Tensor all = reshape(x[i].to(wide), {batch, steps, heads, width});
            if (heads < state_heads) all = repeat_interleave(all, state_heads / heads, 2);
            return reshape(all, {batch, steps, state_heads, all.size(2) / state_heads, width});
        };
        const Tensor values = by_state(value, state_heads);
        const Tensor queries = by_state(query, query_heads);
        const Tensor keys = by_state(key, key_heads);
        const Tensor factors = x[decay].defined() ? exp(transpose(by_state(decay, state_heads))) : Tensor();
        const Tensor rates = by_state(rate, x[rate].defined() && x[rate].size(-1) == 1 ? 1 : state_heads);
        require(!factors.defined() || factors.size(3) == 1 || factors.size(3) == keys.size(4), "decay",
                "it needs one value for each head, or for each element of a key");
        require(!rates.defined() || rates.size(4) == 1, "beta", "it needs one value for each head, or one for all");
        const Tensor first =
            state_or_zeros(x[past_state], {batch, state_heads, keys.size(4), values.size(4)}, x[query].dtype());

        const auto by_step = [](const Tensor& all) { return all.defined() ? unbind(all, 1) : Tensors(); };
        const Tensors q = by_step(queries);
        const Tensors k = by_step(keys);
        const Tensors v = by_step(values);
        const Tensors kept = by_step(factors);
        const Tensors beta = by_step(rates);
        Tensor state = first.to(wide);
        Tensors outputs{zeros({batch, 0, state_heads * queries.size(3) * values.size(4)}, wide)};
        Tensors states{zeros({batch, 0, state_heads, keys.size(4), values.size(4)}, wide)};
        for (std::size_t t = 0; t < q.size(); ++t) {
            if (!kept.empty()) state = state * kept[t];
            state = state + transpose(k[t]) * (beta.empty() ? v[t] : beta[t] * (v[t] - matmul(k[t], state)));
            outputs.push_back(unsqueeze(flatten(matmul(q[t], state), 1), 1));
            if (gives_all_states) states.push_back(unsqueeze(state, 1));
        }
        const double factor = scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(keys.size(4)));
        return {(concat(outputs, 1) * factor).to(x[query].dtype()), state.to(first.dtype()),
                concat(states, 1).to(first.dtype())};
    }
};

Step import_linear_attention(NodeReader& node) {
    node.ignore({"chunk_size"});
    const auto [gated, delta] = node.choice<std::pair<bool, bool>>("update_rule", {{"gated_delta", {true, true}},
                                                                                   {"gated", {true, false}},
                                                                                   {"delta", {false, true}},
                                                                                   {"linear", {false, false}}});
    if (node.has_input(LinearAttention::decay) != gated || node.has_input(LinearAttention::rate) != delta)
        node.refuse("a decay or beta that does not fit its update_rule");
    const std::int64_t queries = node.integer("q_num_heads", 0);
    const std::int64_t keys = node.integer("kv_num_heads", 0);
    const std::int64_t values = node.integer("v_num_heads", 0);
    if (queries < 1 || keys < 1 || values < 0 || queries % keys != 0 || values % keys != 0 ||
        (values > 0 && queries != keys))
        node.refuse(fmt::format("{} query, {} key and {} value heads", queries, keys, values));
    return LinearAttention{queries, keys, values > 0 ? values : keys, node.real("scale", 0), node.has_output(2)};
}

// A first state that is an initializer is mostly zeros, and no weight.
constexpr Importer streaming_table[] = {
    {"CausalConvWithState",
     {.required = 2, .optional = 2, .trained = 0b111, .outputs = 2, .trainable = 0b1000},
     import_causal_conv},
    {"LinearAttention",
     {.required = 3, .optional = 3, .trained = 0b110111, .outputs = 3, .trainable = 0b1000},
     import_linear_attention},
    {"TensorScatter", {.required = 2, .optional = 1, .trained = 0b10, .trainable = 1}, import_tensor_scatter},
};

}  // namespace

std::span<const Importer> streaming_importers() { return streaming_table; }

}  // namespace tilegrad::detail::onnx
