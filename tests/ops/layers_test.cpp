// Softmax, the normalizations, attention and the losses. References are the textbook formulas in basic ops.
#include <cmath>
#include <limits>

#include "ops/large_calls.hpp"

namespace tilegrad::testing {
namespace {

constexpr float inf = std::numeric_limits<float>::infinity();
constexpr float nan = std::numeric_limits<float>::quiet_NaN();

Tensor plain_log_softmax(const Tensor& x, std::int64_t axis) { return x - log(sum(exp(x), {axis}, true)); }

Tensor plain_standardized(const Tensor& x, const Ints& axes) {
    const Tensor deviation = x - mean(x, axes, true);
    return deviation / sqrt(mean(deviation * deviation, axes, true) + 1e-5);
}

Tensor scaled_by_channel(const Tensor& x, const Tensor& weight, const Tensor& bias) {
    return x * reshape(weight, {-1, 1, 1}) + reshape(bias, {-1, 1, 1});
}

// Along axis 1: lines shorter than a vector, short, long, and too long for a small tile.
const std::vector<Shape> line_shapes = {{3, 3, 41, 50}, {2, 11, 33, 35}, {2, 70, 17, 9}, {2, 9001, 1, 2}};

TEST_CASE("softmax and its kin on lines of every length") {
    manual_seed(1);
    for (const Shape& shape : line_shapes) {
        const Tensors x = {3 * randn(shape)};
        check_large_call([](const Tensors& v) { return softmax(v[0], 1); },
                         [](const Tensors& v) { return exp(plain_log_softmax(v[0], 1)); }, x);
        check_large_call([](const Tensors& v) { return log_softmax(v[0], 1); },
                         [](const Tensors& v) { return plain_log_softmax(v[0], 1); }, x);
    }
}

TEST_CASE("softmax and logsumexp neither overflow nor hide NaN") {
    const Tensor x = floats({1e4, 1e4, -inf, -inf, -inf, -inf, 1, nan, 0}, {3, 3});
    CHECK(has_values(softmax(x, 1), {0.5, 0.5, 0, nan, nan, nan, nan, nan, nan}));
    CHECK(has_values(log_softmax(x[0], 0), {-std::log(2), -std::log(2), -inf}, 1e-7));
    CHECK(has_values(logsumexp(x, {1}), {1e4 + std::log(2), -inf, nan}, 1e-7));
    CHECK(has_values(logsumexp(zeros({2, 0}), {1}), {-inf, -inf}));
}

TEST_CASE("cross_entropy on lines of every length, with all its options") {
    manual_seed(2);
    for (const Shape& shape : line_shapes) {
        const std::int64_t classes = shape[1];
        const Tensor weight = rand({classes}) + 0.5;
        const auto reference = [&](const Tensors& v) {
            const Tensor counted = unsqueeze(v[1] != 1, 1);
            const Tensor chosen = (unsqueeze(v[1], 1) == reshape(arange(classes), {-1, 1, 1})).to(DType::Float64);
            const Tensor weights = reshape(weight, {-1, 1, 1}) * counted;
            return -sum((0.9 * chosen + 0.1 / classes) * weights * plain_log_softmax(v[0], 1)) /
                   sum(chosen * weights);
        };
        check_large_call(
            [&](const Tensors& v) { return cross_entropy(v[0], v[1], {weight, 1, Reduction::Mean, 0.1}); },
            reference, {3 * randn(shape), randint(0, classes, {shape[0], shape[2], shape[3]})});
    }
}

TEST_CASE("cross_entropy at the edges") {
    Tensor logits = floats({1e4, 0, -inf, nan, 0, 0}, {2, 3}).set_requires_grad();
    Tape tape;
    const Tensor loss = cross_entropy(logits, from_vector({1, -100}, {2}));
    CHECK(has_values(loss, {1e4}));
    CHECK(has_values(tape.gradient(loss, {logits})[0], {1, -1, 0, 0, 0, 0}));

    const Tensor all_ignored = cross_entropy(logits, full({2}, 255, DType::UInt8), {.ignore_index = 255});
    CHECK(has_values(all_ignored, {nan}));
    CHECK(has_values(tape.gradient(all_ignored, {logits})[0], {0, 0, 0, 0, 0, 0}));
    CHECK(has_values(cross_entropy(zeros({4}), from_vector({2}, {})), {std::log(4)}, 1e-7));
    CHECK(has_values(cross_entropy(zeros({0, 4}), zeros({0}, DType::Int64), {.reduction = Reduction::Sum}), {0}));

    const Tensor labels = from_vector({2, 0}, {2});
    CHECK(check_grad([&](const Tensors& v) { return cross_entropy(v[0], labels, {.weight = v[1]}); },
                     {randn({2, 3}), rand({3}) + 0.5})
              .passed());
}

TEST_CASE("paired losses over many blocks") {
    manual_seed(3);
    const Tensors x = {randn({3, 3, 67, 101}), rand({3, 3, 67, 101})};
    check_large_call([](const Tensors& v) { return mse_loss(v[0], v[1].contiguous()); },
                     [](const Tensors& v) { return mean((v[0] - v[1]) * (v[0] - v[1])); }, x);
    check_large_call([](const Tensors& v) { return binary_cross_entropy_with_logits(v[0], v[1]); },
                     [](const Tensors& v) { return mean(log(1 + exp(v[0])) - v[0] * v[1]); }, x);
    CHECK(has_values(
        binary_cross_entropy_with_logits(floats({-1e4, 1e4}, {2}), ones({2}), {.reduction = Reduction::None}),
        {1e4, 0}));
    CHECK(
        has_values(binary_cross_entropy(floats({0, 1}, {2}), ones({2}), {.reduction = Reduction::None}), {100, 0}));
    CHECK(has_values(kl_div(floats({-inf, -1}, {2}), floats({0, 1}, {2}), Reduction::None), {0, 1}));
    CHECK(has_values(mse_loss(zeros({0, 3}), zeros({0, 3})), {nan}));
}

TEST_CASE("batch_norm and group_norm over many blocks") {
    manual_seed(4);
    for (const Shape& shape : {Shape{4, 3, 45, 47}, Shape{2, 21, 25, 31}, Shape{3, 3000, 2, 2}}) {
        const Tensors x = {randn(shape) + 3, randn({shape[1]}), randn({shape[1]})};
        check_large_call(
            [](const Tensors& v) { return batch_norm(v[0], {}, {}, v[1], v[2], {.training = true}); },
            [](const Tensors& v) { return scaled_by_channel(plain_standardized(v[0], {0, 2, 3}), v[1], v[2]); }, x);
        const auto by_group = [&](const Tensors& v) {
            return scaled_by_channel(reshape(plain_standardized(reshape(v[0], {shape[0], 3, -1}), {2}), shape),
                                     v[1], v[2]);
        };
        check_large_call([](const Tensors& v) { return group_norm(v[0], 3, v[1], v[2]); }, by_group, x);
    }
}

TEST_CASE("layer_norm on lines of every length") {
    manual_seed(5);
    for (const Shape& shape : {Shape{7, 300, 5}, Shape{5, 99, 77}, Shape{2, 2, 9001}}) {
        check_large_call([&](const Tensors& v) { return layer_norm(v[0], {shape[2]}, v[1], v[2]); },
                         [](const Tensors& v) { return plain_standardized(v[0], {2}) * v[1] + v[2]; },
                         {randn(shape) + 3, randn({shape[2]}), randn({shape[2]})});
    }
}

TEST_CASE("a large mean does not drown the variance") {
    const Tensor x = tile(floats({1e6 - 1, 1e6 + 1}, {2, 1}), {5000, 1});
    const Tensor mean = zeros({1}, DType::Float64);
    const Tensor variance = ones({1}, DType::Float16);
    CHECK(
        close(batch_norm(x, mean, variance, {}, {}, {.training = true, .momentum = 0.5, .eps = 3}), (x - 1e6) / 2));
    CHECK(has_values(mean, {5e5}));
    CHECK(has_values(variance, {1}));
}

TEST_CASE("one batch_norm may train twice before the backward pass, and an empty batch changes nothing") {
    const Tensor mean = zeros({2});
    const Tensor variance = ones({2});
    const auto train = [&](const Tensor& x) { return batch_norm(x, mean, variance, {}, {}, {.training = true}); };
    CHECK(train(zeros({0, 2, 3})).shape() == Shape{0, 2, 3});
    CHECK(has_values(variance, {1, 1}));
    manual_seed(6);
    check_large_call([&](const Tensors& v) { return train(exp(train(v[0]))); },
                     [](const Tensors& v) { return plain_standardized(exp(plain_standardized(v[0], {0})), {0}); },
                     {randn({9, 2})});
}

TEST_CASE("a query that may see no key gives zeros, and so does its gradient") {
    Tensor query = randn({2, 4}).set_requires_grad();
    const Tensor value = floats({5, 7}, {2, 1});
    Tape tape;
    const Tensor y = scaled_dot_product_attention(query, randn({2, 4}), value,
                                                  {.mask = from_vector({false, true}, {2}), .is_causal = true});
    CHECK(has_values(y, {0, 7}));
    CHECK(close(tape.gradient(sum(y), {query})[0], zeros({2, 4})));
}

TEST_CASE("layers and losses explain what they refuse") {
    const Tensor x = ones({2, 3});
    CHECK_FAILS(mse_loss(ones({4, 1}), ones({4})), "mse_loss", "(4, 1)", "(4)");
    CHECK_FAILS(huber_loss(x, x, Reduction::Mean, 0), "huber_loss", "delta");
    CHECK_FAILS(binary_cross_entropy(x * 2, x), "binary_cross_entropy", "with_logits");
    CHECK_FAILS(binary_cross_entropy_with_logits(x, x, {.weight = ones({5, 1, 1})}), "weight", "(5, 1, 1)");
    CHECK_FAILS(cross_entropy(x, from_vector({0, 3}, {2})), "cross_entropy", "3", "[0, 3)");
    CHECK_FAILS(nll_loss(x, from_vector({0, -1}, {2})), "nll_loss", "label");
    CHECK_FAILS(cross_entropy(x, ones({2})), "cross_entropy", "float32", "integer labels of shape (2)");
    CHECK_FAILS(cross_entropy(x, arange(2), {.weight = ones({2})}), "cross_entropy", "weight", "3 classes");
    CHECK_FAILS(softmax(x, 2), "softmax", "2");
    CHECK_FAILS(batch_norm(x, {}, {}), "batch_norm", "running_mean");
    CHECK_FAILS(batch_norm(ones({1, 3}), {}, {}, {}, {}, {.training = true}), "batch_norm", "more than one value");
    CHECK_FAILS(batch_norm(x, ones({2}), ones({3})), "batch_norm", "running_mean", "(2)", "(3)");
    CHECK_FAILS(group_norm(x, 2), "group_norm", "3 channels", "2");
    CHECK_FAILS(layer_norm(x, {2}), "layer_norm", "(2, 3)", "(2)");
    CHECK_FAILS(scaled_dot_product_attention(x, ones({2, 4}), x), "attention", "(2, 3)", "(2, 4)");
    CHECK_FAILS(scaled_dot_product_attention(x, x, x, {.mask = arange(2)}), "attention", "int64");
}

}  // namespace
}  // namespace tilegrad::testing
