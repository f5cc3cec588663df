// Recurrent layers and ctc_loss. PyTorch's answers for small calls are in tests/parity.
#include <cmath>

#include "ops/large_calls.hpp"

namespace tilegrad::testing {
namespace {

TEST_CASE("a wide LSTM agrees with its formulas, a step at a time") {
    manual_seed(1);
    const auto fused = [](const Tensors& x) {
        const Tensor zero = zeros({x[0].size(1), 70});
        return detail::recurrent_layer(detail::CellKind::Lstm, x[0], {x[1], x[2]}, {zero, zero})[0];
    };
    const auto naive = [](const Tensors& x) {
        Tensors hidden{zeros({x[0].size(1), 70}, x[0].dtype())};
        Tensor cell = hidden[0];
        for (const Tensor& step : x[0].unbind()) {
            const Tensors gates = (step.linear(x[1]) + hidden.back().linear(x[2])).chunk(4, 1);
            cell = sigmoid(gates[1]) * cell + sigmoid(gates[0]) * tanh(gates[2]);
            hidden.push_back(sigmoid(gates[3]) * tanh(cell));
        }
        return stack(hidden)[Slice(1)];
    };
    check_large_call(fused, naive, {randn({6, 45, 9}), randn({280, 9}) / 3, randn({280, 70}) / 8});
}

TEST_CASE("padding has no effect, even if it is NaN") {
    manual_seed(2);
    nn::LSTM lstm(3, 4, {.num_layers = 2, .bidirectional = true});
    const Tensor x = randn({5, 2, 3});
    x[{Slice(2), 1}] = NAN;
    Tape tape;
    const auto [output, state] = lstm(x, {}, from_vector({5, 2}, {2}));
    const auto [alone, own] = lstm(x[{Slice(0, 2), Slice(1)}]);
    CHECK(close(output[{Slice(0, 2), Slice(1)}], alone, 1e-5));
    CHECK(close(output[{Slice(2), 1}], zeros({3, 8})));
    CHECK(close(state.c[{Slice(), Slice(1)}], own.c, 1e-5));
    for (const Tensor& gradient : tape.gradient(output.sum(), lstm.parameters()))
        CHECK(isfinite(gradient).all().item<bool>());
}

TEST_CASE("recurrent layers stand in a Sequential, and drop out only in training") {
    manual_seed(3);
    nn::Sequential model(nn::GRU(3, 8, {.num_layers = 2, .batch_first = true, .dropout = 0.5}), nn::Linear(8, 1));
    const Tensor x = randn({2, 6, 3});
    CHECK_FALSE(close(model(x), model(x)));
    model.eval();
    CHECK(same_bits(model(x), model(x)));
    CHECK(model(x).shape() == Shape{2, 6, 1});
}

TEST_CASE("ctc_loss counts the paths of a long input") {
    // With even chances, L different labels have (T + L choose 2L) paths.
    constexpr double steps = 900;
    constexpr double labels = 40;
    const Tensor x = full({900, 1, 50}, -std::log(50.0), DType::Float64).set_requires_grad();
    Tape tape;
    const Tensor loss =
        ctc_loss(x, arange(1, 41), from_vector({900}, {1}), from_vector({40}, {1}), {.reduction = Reduction::Sum});
    const double log_paths =
        std::lgamma(steps + labels + 1) - std::lgamma(2 * labels + 1) - std::lgamma(steps - labels + 1);
    CHECK(has_values(loss, {steps * std::log(50.0) - log_paths}, 1e-9));
    CHECK(close(tape.gradient(loss, {x})[0].sum(2), full({900, 1}, -1, DType::Float64), 1e-9));
}

TEST_CASE("a target that cannot be spelled costs infinity, and spoils no other gradient") {
    const Tensor x = zeros({2, 2, 3}).set_requires_grad();
    Tape tape;
    const Tensor two = from_vector({2, 2}, {2});
    const Tensor losses = ctc_loss(x, from_vector({1, 1, 1, 2}, {2, 2}), two, two, {.reduction = Reduction::None});
    CHECK(has_values(losses.nan_to_num(0, 7), {7, 0}));
    CHECK(has_values(tape.gradient(losses.sum(), {x})[0], {0, 0, 0, 0, -1, 0, 0, 0, 0, 0, 0, -1}));
}

TEST_CASE("bad input to sequences is named") {
    nn::LSTM lstm(3, 4);
    const Tensor x = zeros({5, 2, 3});
    const Tensor two = from_vector({2, 2}, {2});
    CHECK_FAILS(lstm(x[0]), "LSTM", "(2, 3)", "(T, N, 3)");
    CHECK_FAILS(lstm(x, {zeros({2, 4}), {}}), "LSTM", "(2, 4)", "(1, 2, 4)");
    CHECK_FAILS(lstm(x, {}, two * 3), "LSTM", "length");
    CHECK_FAILS(nn::GRU(3, 4, {.nonlinearity = nn::Nonlinearity::Relu}), "GRU", "Relu");
    CHECK_FAILS(nn::GRUCell(3, 4)(x), "GRUCell", "(N, 3)");
    CHECK_FAILS(ctc_loss(x.transpose(0, 1), ones({2, 2}, DType::Int64), two, two), "ctc_loss", "(T, N, C)");
    CHECK_FAILS(ctc_loss(x, zeros({2, 2}, DType::Int64), two, two), "ctc_loss", "blank");
    CHECK_FAILS(ctc_loss(x, ones({2, 2}, DType::Int64), two * 3, two), "ctc_loss", "input length");
    CHECK_FAILS(ctc_loss(x, ones({3}, DType::Int64), two, two), "ctc_loss", "add up");
    CHECK_FAILS(rotary_embedding(x), "rotary_embedding", "even");
}

}  // namespace
}  // namespace tilegrad::testing
