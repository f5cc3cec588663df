// Autocast, master weights and the loss scaler.
#include "support/testing.hpp"
#include "support/warnings.hpp"
#include "tilegrad/tilegrad.hpp"

namespace tilegrad::testing {
namespace {

void take_steps(optim::Optimizer& optimizer, int count) {
    for (int step = 0; step < count; ++step) {
        for (const Tensor& parameter : optimizer.parameters()) parameter.set_grad(ones_like(parameter));
        optimizer.step();
    }
}

TEST_CASE("a 16-bit weight takes steps that are smaller than its spacing") {
    const Tensor weight = ones({3}, DType::BFloat16).set_requires_grad();
    optim::AdamW optimizer({weight}, {.weight_decay = 0});
    take_steps(optimizer, 125);
    CHECK(has_values(weight, {0.875, 0.875, 0.875}));

    SECTION("what is written to it counts") {
        weight[1] = 0.5;
        take_steps(optimizer, 125);
        CHECK(has_values(weight, {0.75, 0.375, 0.75}));
    }
    SECTION("a state without master weights loads") {
        NamedTensors state = optimizer.state_dict();
        REQUIRE(state.erase("0.master.0") == 1);
        optimizer.load_state_dict(state);
        take_steps(optimizer, 125);
        CHECK(has_values(weight, {0.75, 0.75, 0.75}));
    }
}

TEST_CASE("an Autocast rounds the operands of products, and nothing else") {
    manual_seed(1);
    const Tensor x = randn({2, 3, 4});
    const Tensor w = randn({4, 4}).set_requires_grad();
    const auto rounded = [](const Tensor& value) { return value.to(DType::BFloat16); };
    const Tensor expected = linear(rounded(x), rounded(w));
    const Autocast scope(DType::BFloat16);
    Tape tape;
    const Tensor y = linear(x, w);
    CHECK(same_bits(y, expected));
    for (const Tensor& product : {matmul(x, w), conv(x, x), conv_transpose(x, x.transpose(0, 1)),
                                  einsum("nij,jk", {x, w}), scaled_dot_product_attention(x, x, x)})
        CHECK(product.dtype() == DType::BFloat16);
    for (const Tensor& wide :
         {softmax(y, 1), mse_loss(y, y), cross_entropy(y, zeros({2, 4}, DType::Int64)), x.exp(),
          affine_grid(x[{Slice(), Slice(1), Slice(1)}], {2, 1, 2, 2}), nn::LSTM(4, 2)(x).output})
        CHECK(wide.dtype() == DType::Float32);
    CHECK(matmul(x.to(DType::Float64), w.to(DType::Float64)).dtype() == DType::Float64);
    CHECK(tape.gradient(y.sum(), {w})[0].dtype() == DType::Float32);
    CHECK_FAILS(Autocast(DType::Float32), "Autocast", "float32");
}

TEST_CASE("a backward pass and a recomputation keep the precision of their forward pass") {
    manual_seed(2);
    nn::Linear layer(8, 8);
    const Tensor x = randn({3, 8});
    const auto gradient = [&](std::optional<DType> forward, std::optional<DType> backward, bool recomputes) {
        Tape tape;
        const Tensor loss = [&] {
            const Autocast scope(forward);
            return (recomputes ? nn::recompute(layer, x) : layer(x)).square().sum();
        }();
        const Autocast scope(backward);
        return tape.gradient(loss, {layer.weight})[0];
    };
    CHECK(same_bits(gradient({}, DType::Float16, false), gradient({}, {}, false)));
    CHECK(same_bits(gradient(DType::Float16, {}, true), gradient(DType::Float16, {}, false)));
    CHECK_FALSE(same_bits(gradient(DType::Float16, {}, true), gradient({}, {}, false)));
}

TEST_CASE("a scaler saves gradients that float16 would lose") {
    const auto moved = [](bool enabled) {
        const Tensor w = zeros({1, 1}).set_requires_grad();
        optim::SGD optimizer({w}, {.lr = 1e9});
        optim::GradScaler scaler({.enabled = enabled});
        const Autocast scope(DType::Float16);
        Tape tape;
        tape.backward(scaler.scale(matmul(ones({1, 1}), w).to(DType::Float32).sum() * 1e-9));
        CHECK(scaler.step(optimizer));
        if (enabled) CHECK_FAILS(scaler.step(optimizer), "GradScaler", "update()");
        scaler.update();
        return w;
    };
    CHECK(has_values(moved(false), {0}));
    CHECK(has_values(moved(true), {-1}, 1e-3));
}

TEST_CASE("a scaler does not leave out steps for ever") {
    const Tensor w = zeros({1}).set_requires_grad();
    optim::SGD optimizer({w});
    optim::GradScaler scaler;
    const auto train = [&] {
        for (int step = 0; step < 100; ++step) {
            w.set_grad(full({1}, NAN));
            REQUIRE_FALSE(scaler.step(optimizer));
            scaler.update();
        }
    };
    CHECK_FAILS(train(), "GradScaler", "NaN");
    CHECK(has_values(w, {0}));
}

TEST_CASE("a scale that a Program would fix, and weights without masters, are not passed over") {
    const optim::GradScaler scaler;
    CHECK_FAILS(Program({{"x", {{2}}}},
                        [&](const NamedTensors& in) { return NamedTensors{{"y", scaler.scale(in.at("x"))}}; }),
                "GradScaler", "Program");

    nn::Linear layer(1, 1, {.bias = false});
    optim::SGD optimizer(layer.parameters());
    layer.to(DType::BFloat16);
    layer.weight.set_grad(ones_like(layer.weight));
    CHECK_WARNS(optimizer.step(), "SGD", "no master weights");
}

}  // namespace
}  // namespace tilegrad::testing
