// Inputs on which a step in between would overflow, cancel or multiply 0 by infinity.
#include <cmath>
#include <limits>
#include <numeric>

#include "support/testing.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

constexpr float inf = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

using OfOne = std::function<Tensor(const Tensor&)>;

/// The gradient of the sum of `function`.
Tensor gradient_at(const Tensor& at, const OfOne& function) {
    const Tensor x = at.clone().set_requires_grad();
    Tape tape;
    return tape.gradient(sum(function(x)), {x})[0];
}

/// (x - mean) / sqrt(variance + 1e-5), in two passes.
Tensor standardized(const Tensor& x) {
    std::vector<double> values = x.to_vector<double>();
    const auto count = static_cast<double>(values.size());
    const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
    for (double& value : values) value -= mean;
    const double variance = std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / count;
    for (double& value : values) value /= std::sqrt(variance + 1e-5);
    return from_vector(values, x.shape());
}

/// Each way to standardize all of an input (1, 1, length).
std::vector<OfOne> normalizations() {
    return {[](const Tensor& x) { return layer_norm(x, {x.numel()}); },
            [](const Tensor& x) { return instance_norm(x); },
            [](const Tensor& x) { return batch_norm(x, {}, {}, {}, {}, {.training = true}); }};
}

}  // namespace

TEST_CASE("long lines with a large mean are normalized to within 0.001") {
    manual_seed(1);
    const std::int64_t length = GENERATE(100, 5000, 250'000);
    const Tensor x = randn({1, 1, length}) + GENERATE(1e4, 1e6);
    const Tensor expected = standardized(x);
    for (const OfOne& normalized : normalizations())
        CHECK(max(abs(normalized(x) - expected)).item<double>() < 1e-3);
    CHECK(close(var(x), var(x - x[0][0][0]), 1e-5));
}

TEST_CASE("equal values have no spread, however large they are") {
    const DType dtype = GENERATE(DType::Float32, DType::Float64);
    const std::int64_t length = GENERATE(3, 1001, 100'003);
    const double value = GENERATE(0.1, 12345.678, -1e30, 3e38);
    CAPTURE(dtype, length, value);
    const Tensor x = full({1, 1, length}, value, dtype);
    for (const OfOne& normalized : normalizations()) CHECK(close(normalized(x), zeros_like(x), 0));
    CHECK(has_values(var(x), {0}));
    CHECK(has_values(stddev(x), {0}));
    CHECK(close(gradient_at(x, [](const Tensor& t) { return stddev(t); }), zeros_like(x), 0));
    CHECK(has_values(mean(x) / value, {1}, 1e-5));
}

TEST_CASE("float64 values whose squares leave the range scale as any others") {
    manual_seed(2);
    const Tensor x = randn({2, 2, 9}, DType::Float64);
    const double factor = GENERATE(0x1p-700, 0x1p700);
    const std::vector<std::pair<int, OfOne>> degrees = {
        {1, [](const Tensor& t) { return norm(t); }},
        {1, [](const Tensor& t) { return norm(t, 3); }},
        {1, [](const Tensor& t) { return stddev(t); }},
        {0, [](const Tensor& t) { return normalize(t, 2, 2, 0); }},
        {0, [](const Tensor& t) { return layer_norm(t, {9}, {}, {}, 0); }},
        {0, [](const Tensor& t) { return rms_norm(t, {9}, {}, 0); }}};
    for (std::size_t i = 0; i < degrees.size(); ++i) {
        CAPTURE(factor, i);
        const OfOne scaled = [&](const Tensor& t) {
            return degrees[i].second(t * factor) / std::pow(factor, degrees[i].first) * x;
        };
        const OfOne plain = [&](const Tensor& t) { return degrees[i].second(t) * x; };
        CHECK(close(scaled(x), plain(x), 1e-12));
        CHECK(close(gradient_at(x, scaled), gradient_at(x, plain), 1e-12));
    }
}

TEST_CASE("a score of -inf has no share, and gets no NaN back") {
    const Tensor x = floats({-inf, -inf, 0, 0}, {2, 2});
    CHECK(has_values(gradient_at(x, [](const Tensor& t) { return logsumexp(logsumexp(t, {1})); }), {0, 0, 0.5, 0.5},
                     1e-6));
    CHECK(has_values(gradient_at(x, [](const Tensor& t) { return log_softmax(t, 1)[1][0]; }), {0, 0, 0.5, -0.5},
                     1e-6));

    const Tensor logits = floats({0, -inf, 0}, {1, 3});
    const Tensor target = floats({1, 0, 0}, {1, 3});
    const Tensor label = zeros({1}, DType::Int64);
    const std::vector<OfOne> losses = {
        [&](const Tensor& t) { return cross_entropy(t, label); },
        [&](const Tensor& t) { return cross_entropy(t, target); },
        [&](const Tensor& t) { return nll_loss(log_softmax(t, 1), label); },
        [&](const Tensor& t) { return kl_div(log_softmax(t, 1), target, Reduction::Sum); }};
    for (const OfOne& loss : losses) {
        CHECK(has_values(loss(logits), {std::log(2)}, 1e-6));
        CHECK(has_values(gradient_at(logits, loss), {-0.5, 0, 0.5}, 1e-6));
    }
    CHECK(has_values(binary_cross_entropy_with_logits(floats({-inf, inf}, {2}), floats({0, 1}, {2})), {0}));
}

TEST_CASE("activations reach their limits at infinity") {
    const Tensor x = floats({-inf, inf}, {2});
    const std::vector<OfOne> activations = {silu,
                                            mish,
                                            hardswish,
                                            [](const Tensor& t) { return softplus(t); },
                                            [](const Tensor& t) { return gelu(t); },
                                            [](const Tensor& t) { return gelu(t, GeluApproximation::Tanh); }};
    for (const OfOne& activation : activations) {
        CHECK(has_values(activation(x), {0, inf}));
        CHECK(has_values(gradient_at(x, activation), {0, 1}));
    }
}

TEST_CASE("a branch that where drops gives no NaN, except at a pole") {
    const auto guarded = [](const Tensor& t) { return where(t > 0, sqrt(t), 0); };
    CHECK(has_values(gradient_at(floats({-1, 4, 0}, {3}), guarded), {0, 0.25, not_a_number}));
    const auto bounded = [](const Tensor& t) { return where(t < 1, exp(t), t); };
    CHECK(has_values(gradient_at(floats({0, 1000}, {2}), bounded), {1, 1}));
}

TEST_CASE("a key or value that is infinite or NaN reaches only the queries that see it") {
    manual_seed(3);
    const Tensor visible = tril(ones({4, 4})) > 0;
    const AttentionOptions masks[] = {{.is_causal = true}, {.mask = visible}, {.mask = where(visible, 0, -inf)}};
    const AttentionOptions& options = masks[GENERATE(0, 1, 2)];
    const Tensors clean{randn({4, 8}), randn({4, 8}), randn({4, 8})};
    const auto first_rows = [&](Tensors x) {
        for (Tensor& input : x) input = input.clone().set_requires_grad();
        Tape tape;
        const Tensor y = slice(scaled_dot_product_attention(x[0], x[1], x[2], options), 0, 0, 3);
        Tensors results = tape.gradient(sum(square(y)), x);
        results.push_back(y);
        return concat(results);
    };
    Tensors spoiled = clean;
    const int which = GENERATE(1, 2);
    spoiled[which] = masked_fill(clean[which], unsqueeze(arange(4) == 3, 1), GENERATE(inf, not_a_number));
    CHECK(close(first_rows(spoiled), first_rows(clean)));
    CHECK_FALSE(
        any(isfinite(scaled_dot_product_attention(spoiled[0], spoiled[1], spoiled[2], options)[3])).item<bool>());
}

TEST_CASE("the gradient of batch_norm in eval mode does not depend on its input") {
    const auto normalized = [](const Tensor& t) { return batch_norm(t, zeros({1}), ones({1})); };
    CHECK(has_values(gradient_at(floats({1, inf}, {2, 1}), normalized), {1, 1}, 1e-5));
}

TEST_CASE("an integer exponent does not wrap around in the gradient of pow") {
    const auto power = [](double exponent, DType dtype) {
        return [=](const Tensor& t) { return pow(t, full({1}, exponent, dtype)); };
    };
    CHECK(has_values(gradient_at(full({1}, 2.0), power(0, DType::UInt8)), {0}));
    CHECK(has_values(gradient_at(full({1}, 2.0), power(0, DType::Bool)), {0}));
    CHECK(has_values(gradient_at(full({1}, 1.0), power(255, DType::UInt8)), {255}));
}

TEST_CASE("pow has the same gradients in float32 as in float64, for every kind of base and exponent") {
    const Tensor kinds = floats({-inf, -3, -1, -0.5, 0, 0.5, 1, 2, 3, inf, not_a_number}, {11});
    const Tensor others = broadcast_to(unsqueeze(kinds, 1), {11, 11});
    const Tensor at = broadcast_to(kinds, {11, 11});
    const double upstream = GENERATE(1.0, 0.0);
    for (const OfOne& power : {OfOne([&](const Tensor& t) { return pow(t, others) * upstream; }),
                               OfOne([&](const Tensor& t) { return pow(others, t) * upstream; })}) {
        CHECK(close(gradient_at(at, power), gradient_at(at.to(DType::Float64), power)));
    }
}

TEST_CASE("sums and products pass through values that their dtype cannot hold") {
    CHECK(has_values(sum(floats({3e38F, 3e38F, -3e38F}, {3})), {3e38}, 1e-6));
    CHECK(has_values(mean(full({70, 3}, 3e38), {0}), {3e38, 3e38, 3e38}, 1e-5));
    CHECK(has_values(prod(floats({1e30F, 1e-30F, 1e30F, 1e-30F}, {4})), {1}, 1e-6));
    CHECK(has_values(mse_loss(floats({3e19F, 0, 0, 0}, {4}), zeros({4})), {2.25e38}, 1e-6));
    CHECK(has_values(multinomial(from_vector(std::vector<double>{0, 1e308, 1e308}, {3}), 8, true) > 0,
                     std::vector<double>(8, 1)));
}
