// Fused attention against its definition. PyTorch's answers for small calls are in tests/parity.
#include <cmath>
#include <limits>

#include "large_calls.hpp"
#include "support/calls.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// Every query must see a key.
Tensor by_definition(const Tensors& x, const AttentionOptions& options) {
    const auto for_each_head = [&](const Tensor& shared) {
        return options.enable_gqa ? repeat_interleave(shared, x[0].size(-3) / shared.size(-3), -3) : shared;
    };
    Tensor scores =
        matmul(x[0], transpose(for_each_head(x[1]))) * options.scale.value_or(1 / std::sqrt(x[0].size(-1)));
    const Tensor& mask = options.mask;
    if (mask.defined()) scores = mask.dtype() == DType::Bool ? where(mask, scores, -infinity) : scores + mask;
    if (options.is_causal)
        scores = where(arange(scores.size(-1)) <= unsqueeze(arange(scores.size(-2)), 1), scores, -infinity);
    const SeedScope same_draws(3);
    return matmul(dropout(softmax(scores, -1), options.dropout), for_each_head(x[2]));
}

Function fused(const AttentionOptions& options) {
    return [=](const Tensors& x) {
        const SeedScope same_draws(3);
        return scaled_dot_product_attention(x[0], x[1], x[2], options);
    };
}

std::size_t fused_calls(const Function& function, const Tensors& inputs) {
    return submitted<detail::primitive::Attention>(
               [&] { result_and_gradients(function, inputs, Layout::ChannelsFirst); })
        .size();
}

void check_attention(const Tensors& inputs, const AttentionOptions& options, double tolerance = 1e-5) {
    CHECK(fused_calls(fused(options), inputs) == 2);
    check_large_call(
        fused(options), [=](const Tensors& x) { return by_definition(x, options); }, inputs, tolerance);
}

Tensors heads(std::int64_t queries, std::int64_t keys, DType dtype = DType::Float32) {
    return {randn({2, queries, 12}, dtype), randn({2, keys, 12}, dtype), randn({2, keys, 7}, dtype)};
}

}  // namespace

TEST_CASE("attention follows its definition over many tiles, with and without a causal mask") {
    const auto [queries, keys] =
        GENERATE(std::pair(2, 3), std::pair(150, 150), std::pair(70, 210), std::pair(200, 97));
    check_attention(heads(queries, keys), {.is_causal = GENERATE(false, true)});
}

TEST_CASE("attention takes masks, a scale and dropout") {
    const Tensors x = heads(70, 130);
    const Tensor padding = arange(130) < reshape(floats({100, 3}, {2}), {2, 1, 1});
    check_attention(x, {.mask = padding, .is_causal = true, .scale = 0.5});
    check_attention(x, {.mask = where(rand({70, 130}) < 0.3, -infinity, randn({70, 130}))});
    check_attention(x, {.dropout = 0.3});
    check_attention(heads(70, 130, DType::Float64), {.dropout = 0.3, .is_causal = true}, 1e-13);
    CHECK(same_bits(fused({.dropout = 1})(x), zeros({2, 70, 7})));
}

TEST_CASE("attention reads 16-bit floats, and heads that broadcast") {
    check_attention(heads(40, 110, DType::Float16), {}, 1e-3);
    check_attention(heads(40, 110, DType::BFloat16), {.is_causal = true}, 8e-3);
    check_attention({randn({3, 1, 20, 5}), randn({2, 30, 5}), randn({30, 4})}, {});
}

TEST_CASE("grouped queries share their keys and values") {
    const std::int64_t queries = GENERATE(1, 20);
    const Tensors x{randn({2, 6, queries, 8}), randn({2, 2, 30, 8}), randn({2, 2, 30, 5})};
    check_attention(x, {.dropout = 0.2, .enable_gqa = true});
    check_attention(x, {.mask = randn({6, queries, 30}), .enable_gqa = true});
    check_attention(x, {.mask = randn({2, 1, 1, 30}), .enable_gqa = true});
    CHECK_FAILS(fused({.mask = randn({2, queries, 30}), .enable_gqa = true})(x), "scaled_dot_product_attention");
    CHECK_FAILS(fused({})(x), "scaled_dot_product_attention");
    CHECK_FAILS(fused({.enable_gqa = true})({randn({5, 2, 8}), randn({2, 2, 8}), randn({2, 2, 8})}),
                "5, 2 and 2 heads");
    CHECK_FAILS(fused({.enable_gqa = true})({randn({2, 8}), randn({2, 8}), randn({2, 8})}), "axis of heads");
}

TEST_CASE("what a query may not see has no effect on it or its gradient, even NaN") {
    const Tensors clean = heads(100, 140);
    const Tensors dirty{clean[0], clean[1].clone(), clean[2].clone()};
    slice(dirty[1], 1, 120, 140).fill(std::nan(""));
    slice(dirty[2], 1, 120, 140).fill(infinity);
    const Function function = fused({.mask = arange(140) < 120});
    const Tensors expected = result_and_gradients(function, clean, Layout::ChannelsFirst);
    const Tensors actual = result_and_gradients(function, dirty, Layout::ChannelsFirst);
    for (std::size_t i = 0; i < expected.size(); ++i) CHECK(close(actual[i], expected[i], 0));
    CHECK(all(isnan(fused({})(dirty))).item<bool>());
}

TEST_CASE("attention's memory grows with the length, not with its square") {
    const DeviceScope scope(Device({.workers = 1}));
    const Tensors x = heads(1500, 1500);
    const std::size_t before = memory_stats().live_bytes;
    reset_peak_memory();
    result_and_gradients(fused({.mask = arange(1500) < 1400, .dropout = 0.1, .is_causal = true}), x,
                         Layout::ChannelsFirst);
    // The scores would take 18 MB.
    CHECK(memory_stats().peak_bytes - before < 2'000'000);
}

TEST_CASE("attention is composed where a mask needs a gradient, or a tile is too small") {
    Tensors x = heads(20, 30);
    x.push_back(randn({20, 30}));
    const Function learned = [](const Tensors& in) { return fused({.mask = in[3]})(in); };
    CHECK(fused_calls(learned, x) == 0);
    check_large_call(learned, [](const Tensors& in) { return by_definition(in, {.mask = in[3]}); }, x);
    const auto calls_on = [](std::size_t tile_memory) {
        const DeviceScope scope(Device({.tile_memory = tile_memory, .isolated = true}));
        return fused_calls(fused({}), {randn({20, 200}), randn({30, 200}), randn({30, 200})});
    };
    CHECK(calls_on(1 << 18) == 2);
    CHECK(calls_on(1 << 15) == 0);
}

TEST_CASE("the query, the mask and the result may be written before the backward pass") {
    const Tensors x = heads(5, 6);
    const Tensor mask = randn({5, 6});
    const auto with_writes = [&](const Tensors& in) {
        const Tensor query = in[0].clone();
        const Tensor own_mask = mask.clone();
        Tensor y = fused({.mask = own_mask})({query, in[1], in[2]});
        for (const Tensor& written : {query, own_mask, y[0]}) written.fill(0);
        return y;
    };
    const auto without = [&](const Tensors& in) {
        return by_definition(in, {.mask = mask}) * floats({0, 1}, {2, 1, 1});
    };
    CHECK(fused_calls(with_writes, x) == 2);
    check_large_call(with_writes, without, x);
}
