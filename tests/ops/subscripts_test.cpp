// How methods, subscripts and short forms are spelled. PyTorch's answers for random subscripts are in tests/parity.
#include <stack>

#include "support/testing.hpp"
#include "tilegrad/tilegrad.hpp"

// Outside tilegrad, as a user's code is.
namespace user {

using namespace std;  // NOLINT(google-build-using-namespace)

tilegrad::Tensor joined(const tilegrad::Tensor& a, const tilegrad::Tensor& b) { return concat(a, b, a, -1); }
bool keeps_the_standard_stack() { return stack<int>().empty(); }

}  // namespace user

namespace other_user {

tilegrad::Tensor stacked(const tilegrad::Tensor& a, const tilegrad::Tensor& b) { return stack(a, b); }

}  // namespace other_user

namespace tilegrad::testing {
namespace {

Tensor counting(const Shape& shape) {
    return arange(detail::element_count("test", shape), DType::Float32).reshape(shape);
}

TEST_CASE("methods are the ops of their name, with their defaults") {
    const Tensor x = counting({2, 3}) - 2;
    CHECK(has_values(x.permute({1, 0}).reshape({-1, 2}).relu(), {0, 1, 0, 2, 0, 3}));
    CHECK(has_values(x, {-2, -1, 0, 1, 2, 3}));
    CHECK(has_values(x[0].relu(), {0, 0, 0}));
    CHECK(has_values(x[{0, Ellipsis}].relu() + x[0], {-2, -1, 0}));
    CHECK(has_values(x.sum(1), {-3, 6}));
    CHECK(x.sum({0, 1}, true).shape() == Shape{1, 1});
    CHECK(has_values(x.max(0).indices, {1, 1, 1}));
    CHECK(has_values(x.roll(1, 1)[0], {0, -2, -1}));
    CHECK(has_values(x.pad({1, 0})[1], {0, 1, 2, 3}));
    CHECK(has_values(x.std(0, {.correction = 0}), {1.5, 1.5, 1.5}, 1e-6));
    CHECK(has_values(x.where(x > 0, 9), {9, 9, 9, 1, 2, 3}));
    CHECK(x.t().view({1, 3, 1, 2}).expand({4, -1, 1, -1}).repeat({2}).squeeze().shape() == Shape{4, 3, 4});
    CHECK_FAILS(x.unsqueeze(0).t(), "t", "(1, 2, 3)", "transpose");
}

TEST_CASE("stack and concat are found without a namespace") {
    const Tensor a = counting({2, 1});
    CHECK(has_values(user::joined(a, a + 5), {0, 5, 0, 1, 6, 1}));
    CHECK(other_user::stacked(a, a).shape() == Shape{2, 2, 1});
    CHECK(user::keeps_the_standard_stack());
}

TEST_CASE("short forms") {
    const Tensor x = floats({-1, 1, 3}, {3});
    CHECK(has_values(arange(2, 5), {2, 3, 4}));
    CHECK(arange(2, 5, DType::Float64).dtype() == DType::Float64);
    CHECK(arange(INT64_MIN, INT64_MAX, INT64_MAX).to_vector<std::int64_t>() ==
          std::vector<std::int64_t>{INT64_MIN, -1, INT64_MAX - 1});
    CHECK_FAILS(arange(5, 2), "arange", "does not lead from 5 to 2");
    CHECK_FAILS(arange(0, 5, 0), "arange", "step");
    CHECK_FAILS(arange(0, 300, DType::UInt8), "arange", "uint8", "299");
    CHECK_FAILS(arange(0.0, 1.0, 1e-30), "arange", "2^48");
    CHECK(has_values(maximum(x, 0), {0, 1, 3}));
    CHECK(has_values(clamp(x, {}, 2), {-1, 1, 2}));
    CHECK(has_values(clamp(x, -x, 2), {1, 1, 2}));
    CHECK(has_values(x.clamp(0, x / 2), {-0.5, 0.5, 1.5}));
    CHECK(has_values(x.repeat_interleave(2), {-1, -1, 1, 1, 3, 3}));

    const Tensor image = zeros({2, 3, 4, 5}, DType::Float64).to(Layout::ChannelsLast);
    manual_seed(1);
    const Tensors noise{randn_like(image), rand_like(image)};
    manual_seed(1);
    CHECK(same_bits(noise[0], randn(image.shape(), DType::Float64)));
    CHECK(same_bits(noise[1], rand(image.shape(), DType::Float64)));
    CHECK(noise[1].layout() == Layout::ChannelsLast);
    CHECK_FAILS(rand_like(arange(3)), "rand_like", "int64");
}

TEST_CASE("masks combine with operators") {
    const Tensor x = counting({4});
    Tensor mask = (x > 0) & ~(x > 2);
    CHECK(mask.dtype() == DType::Bool);
    CHECK(has_values(mask, {0, 1, 1, 0}));
    mask |= x == 0;
    mask &= x != 1;
    mask ^= x > 1;
    CHECK(has_values(mask, {1, 0, 0, 1}));
    CHECK_FAILS(x & mask, "&", "float32", "parentheses");
    CHECK_FAILS(~x, "~", "float32");
}

TEST_CASE("positions and slices give views, and tensors give copies") {
    const Tensor x = counting({3, 4});
    const Tensor view = x[{Slice(1), Slice({}, {}, 2)}];
    const auto copy = x[from_vector({-1, 0}, {2})];
    view.fill(-1);
    copy.fill(7);
    CHECK(has_values(x, {0, 1, 2, 3, -1, 5, -1, 7, -1, 9, -1, 11}));
    CHECK(x[{Ellipsis, NewAxis, -1}].shape() == Shape{3, 1});
    CHECK(x[x > 99].shape() == Shape{0});

    auto named = x[{Slice(), 0}];
    named = ones({3});
    CHECK(has_values(x[{Slice(), 0}], {0, -1, -1}));
}

TEST_CASE("assignment reaches the tensor through every kind of subscript") {
    const Tensor x = zeros({2, 3});
    const Tensor columns = from_vector({2, 0}, {2});
    x[0] = 1;
    x[1] = counting({1, 3});
    x[{Slice(), 1}] += 10;
    x[{Slice(), columns}] *= floats({2, 3}, {2});
    CHECK(has_values(x, {3, 11, 2, 0, 11, 4}));
    x[x > 10] = x[x < 1];
    x[{Slice(), columns}] = x[{Slice(), Slice(0, 2)}];
    CHECK(has_values(x, {0, 0, 3, 0, 0, 0}));

    // The subscripts have ended when the function returns.
    const auto zeros_of_x = [&] { return x[{0, x[0] == 0}]; };
    zeros_of_x().fill(5);
    CHECK(has_values(x[0], {5, 5, 3}));
}

TEST_CASE("a write to a few rows does not copy the tensor") {
    const Tensor buffer = zeros({4096, 256});
    const Tensor rows = from_vector({7, 4000}, {2});
    reset_peak_memory();
    const auto before = memory_stats().peak_bytes;
    buffer[rows] = ones({256});
    CHECK(memory_stats().peak_bytes - before < 100'000);
    CHECK(has_values(buffer.sum(1).nonzero(), {7, 4000}));
}

TEST_CASE("a tape and a Program record assignment to subscripts") {
    const Tensor index = from_vector({2, 0}, {2});
    const auto overwrite = [&](const Tensors& x) {
        const Tensor y = x[0].exp() * 1;
        y[{Slice(), index}] = x[1];
        y[{0, index}] *= y[{1, Slice(1)}].sin();
        return y;
    };
    CHECK(check_grad(overwrite, {randn({2, 3}), randn({2})}, {.order = 2}));

    Program program({{"x", {{2, 3}}}, {"v", {{2}}}}, [&](const NamedTensors& in) {
        return NamedTensors{{"y", overwrite({in.at("x"), in.at("v")})}};
    });
    for (int run = 0; run < 2; ++run) {
        const Tensors x{randn({2, 3}), randn({2})};
        CHECK(close(program.run({{"x", x[0]}, {"v", x[1]}}).at("y"), overwrite(x)));
    }
}

TEST_CASE("a write through subscripts is seen by what has saved the tensor") {
    const Tensor w = ones({3}).set_requires_grad();
    const Tensor x = counting({3});
    Tape tape;
    const Tensor loss = (w * x).sum();
    CHECK_FAILS(w[x > 0] += 1, "+=", "leaf");
    {
        const NoGrad pause;
        x[x > 0] = 9;
    }
    CHECK_THROWS_AS(tape.backward(loss), Error);
}

TEST_CASE("bad subscripts are named") {
    const Tensor x = counting({3, 2});
    const Tensor rows = from_vector<bool>({true, false, true}, {3});
    CHECK_FAILS(index_select(x, 0, rows), "index_select", "bool", "x[mask]");
    CHECK_FAILS(x[rows[Slice(0, 2)]], "mask has shape (2)", "(3, 2)");
    CHECK_FAILS(x[rows.to(DType::UInt8)], "uint8");
    CHECK_FAILS(x[x], "float32");
    CHECK_FAILS(x[from_vector({3}, {1})], "3");
    CHECK_FAILS((x[{arange(1), arange(2, 3)}]), "2", "[0, 2)");
    CHECK_FAILS((x[{arange(3), arange(2)}]), "operator[]", "(3)", "(2)");
    CHECK_FAILS((x[{0, 0, 0}]), "3 axes", "(3, 2)");
    CHECK_FAILS((x[{Ellipsis, Ellipsis}]), "Ellipsis");
    CHECK(x[std::vector<Subscript>(64, NewAxis)].rank() == 66);
    CHECK_FAILS(x[std::vector<Subscript>(65, NewAxis)], "65 subscripts", "limit is 64");
    CHECK_FAILS(x[Slice(2, 0, -1)], "step");
    CHECK_FAILS(x[rows] = ones({3, 2}), "=", "(3, 2)", "(2, 2)");
    const Tensor integers = arange(3);
    CHECK_FAILS(integers[rows] /= 2, "/=", "float32", "int64");
    CHECK_FAILS(x.t().flatten() = 0, "=", "temporary copy");
}

TEST_CASE("a write to a part of a temporary copy is refused") {
    const Tensor heat = zeros({1, 2, 2, 2}).to(Layout::ChannelsLast);
    CHECK_FAILS(heat.view({-1})[arange(2)] = 1, "temporary copy", "channels-last");
    CHECK_FAILS(heat.flatten()[3] = 1, "temporary copy");
    CHECK_FAILS(heat.flatten(1)[0][Slice(2)] += 1, "temporary copy");
    CHECK_FAILS(heat[arange(1)][0] = 1, "temporary copy");

    const Tensor plain = zeros({2, 2});
    plain.flatten()[3] = 1;
    plain.view({-1})[arange(2)] += 2;
    CHECK(has_values(plain, {2, 2, 0, 1}));
    const Tensor row = zeros({2, 2})[0];
    row[1] = 4;
    CHECK(has_values(row, {0, 4}));

    auto picks = plain[arange(1)];
    picks = picks + 5;
    std::move(picks) *= 2;
    CHECK(has_values(plain, {2, 2, 0, 1}));
}

}  // namespace
}  // namespace tilegrad::testing
