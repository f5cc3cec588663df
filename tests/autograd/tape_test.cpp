#include "tilegrad/autograd/tape.hpp"

#include <thread>

#include "support/testing.hpp"
#include "tilegrad/autograd/function.hpp"
#include "tilegrad/autograd/op.hpp"
#include "tilegrad/framework/memory.hpp"
#include "tilegrad/ops/elementwise/activation.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"
#include "tilegrad/ops/shape/views.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

Tensor leaf(const std::vector<float>& values) { return floats(values, {std::ssize(values)}).set_requires_grad(); }

Function doubling(Backward backward) {
    return custom_op("doubling", [](const Tensors& x) { return x[0] * 2; }, std::move(backward));
}

struct Ruleless {
    static constexpr std::string_view name = "ruleless";
    static constexpr Saves saves = save::nothing;
    static Tensor forward(const Tensor& x) { return x + 1; }
};

/// Two copies of its input. Its rule notes which of them were used.
struct Twins {
    static constexpr std::string_view name = "twins";
    static constexpr Saves saves = save::nothing;
    std::vector<bool>* used;

    static Tensors forward(const Tensor& x) { return {x.clone(), x.clone()}; }
    void backward(BackwardStep& step) const {
        *used = {step.has_dy(0), step.has_dy(1)};
        step.give(0, step.dy(0) + step.dy(1));
    }
};

}  // namespace

TEST_CASE("backward sums over every use, and over passes") {
    const Tensor x = leaf({1, 2, 3});
    const Tensor unused = leaf({1});
    for (int pass = 1; pass <= 2; ++pass) {
        Tape tape;
        tape.backward(sum(x * x + x * 3));
        CHECK(has_values(x.grad(), {5.0 * pass, 7.0 * pass, 9.0 * pass}));
    }
    CHECK_FALSE(unused.grad().defined());
}

TEST_CASE("each leaf gets a gradient of its own, in its own dtype and layout") {
    const Tensor a = ones({1, 2, 2, 2}, DType::Float16).to(Layout::ChannelsLast).set_requires_grad();
    const Tensor b = ones({1, 2, 2, 2}).set_requires_grad();
    const Tensor c = ones({1, 2, 2, 2}).set_requires_grad();
    const Tensor dy = ones({1, 2, 2, 2});
    Tape tape;
    tape.backward(a + b + c, dy);
    CHECK(a.grad().dtype() == DType::Float16);
    CHECK(a.grad().layout() == Layout::ChannelsLast);
    b.grad().fill(0);
    CHECK(close(c.grad(), ones({1, 2, 2, 2})));
    CHECK(close(dy, ones({1, 2, 2, 2})));
}

TEST_CASE("gradient answers for leaves and intermediates, and leaves grad() alone") {
    const Tensor x = leaf({-1, 2});
    const Tensor unrelated = leaf({5});
    Tape tape;
    const Tensor hidden = relu(x * 3);
    const Tensor dy = floats({10, 100}, {2});
    const Tensors gradients = tape.gradient(hidden * 2, {x, hidden, unrelated, x}, dy);
    CHECK(has_values(gradients[0], {0, 600}));
    CHECK(has_values(gradients[1], {20, 200}));
    CHECK(has_values(gradients[2], {0}));
    CHECK(has_values(gradients[3], {0, 600}));
    CHECK(has_values(dy, {10, 100}));
    CHECK_FALSE(x.grad().defined());
}

TEST_CASE("nothing is recorded without a tape, in a pause, or past detach") {
    const Tensor x = leaf({3});
    const Tensor early = x * x;
    Tape tape;
    Tensor paused;
    {
        const NoGrad pause;
        paused = x * x;
    }
    CHECK(tape.size() == 0);
    tape.backward(x * early + x * paused + x * (x * x).detach());
    CHECK(has_values(x.grad(), {27}));
}

TEST_CASE("a pass frees its own ops, unless the tape is kept") {
    const Tensor x = leaf({3});
    SECTION("kept") {
        Tape tape({.keep = true});
        const Tensor y = x * x;
        tape.backward(y);
        tape.backward(y);
        CHECK(has_values(x.grad(), {12}));
    }
    SECTION("not kept") {
        Tape tape;
        const Tensor y = x * x;
        const Tensor apart = x * 10;
        tape.backward(y);
        CHECK_FAILS(tape.backward(y), "backward", "keep");
        CHECK_FAILS(tape.backward(y * x), "backward", "keep");
        tape.backward(apart);
        CHECK(has_values(x.grad(), {16}));
    }
}

TEST_CASE("one tape around a whole loop keeps memory flat") {
    Tensor w = ones({1000}).set_requires_grad();
    Tape tape;
    std::size_t live = 0;
    for (int step = 0; step < 50; ++step) {
        const Tensor square = w * w;
        const Tensor metric = mean(square * square);
        tape.backward(sum(square));
        CHECK(tape.size() == 0);
        const NoGrad pause;
        w -= w.grad() * 0.25;
        w.set_grad({});
        if (step == 1) live = memory_stats().live_bytes;
        if (step > 1) CHECK(memory_stats().live_bytes == live);
    }
    CHECK(w[0].item<float>() == 0x1p-50F);
}

TEST_CASE("nested tapes give higher derivatives") {
    const Tensor x = leaf({2});
    Tape third;
    Tape second;
    Tape first;
    const Tensor slope = first.gradient(x * x * x * x, {x})[0];
    const Tensor curvature = second.gradient(slope, {x})[0];
    CHECK(has_values(slope, {32}));
    CHECK(has_values(curvature, {48}));
    CHECK(has_values(third.gradient(curvature, {x})[0], {48}));
}

TEST_CASE("a backward rule may run a tape of its own") {
    const Function cube = custom_op(
        "cube", [](const Tensors& x) { return x[0] * x[0] * x[0]; },
        [](const Tensor& dy, const Tensors& x, const Tensor&) {
            Tape inside;
            return inside.gradient(x[0] * x[0] * x[0], x, dy);
        });
    const Tensor x = leaf({1});
    SECTION("at first order") {
        Tape tape;
        tape.backward(cube({x * 2}));
        CHECK(has_values(x.grad(), {24}));
    }
    SECTION("under an outer tape") {
        Tape outer;
        Tape inner;
        CHECK(has_values(outer.gradient(inner.gradient(cube({x * 2}), {x})[0], {x})[0], {48}));
    }
}

TEST_CASE("a million ops need no stack, forwards, backwards or when freed") {
    const Tensor x = leaf({0});
    const bool runs_backward = GENERATE(true, false);
    Tape tape;
    Tensor y = x;
    for (int i = 0; i < 1'000'000; ++i) y = y + x;
    CHECK(tape.size() == 1'000'000);
    if (runs_backward) CHECK(has_values(tape.gradient(y, {x})[0], {1'000'001}));
}

TEST_CASE("threads have tapes of their own, and may share a leaf") {
    const Tensor shared = leaf({3});
    const Tape outside;
    Tensors results(4);
    {
        std::vector<std::jthread> threads;
        threads.reserve(results.size());
        for (int t = 0; t < std::ssize(results); ++t) {
            threads.emplace_back([&, t] {
                for (int i = 0; i < 500; ++i) {
                    Tape tape;
                    results[t] = tape.gradient(shared * shared * t, {shared})[0];
                }
            });
        }
    }
    for (int t = 0; t < std::ssize(results); ++t) CHECK(has_values(results[t], {6.0 * t}));
    CHECK(outside.size() == 0);
}

TEST_CASE("a loss that the tape cannot start from says how to mend it") {
    const Tensor x = leaf({1, 2});
    const Tensor early = sum(x);
    Tape tape;
    CHECK_FAILS(tape.backward(early), "did not record", "before the forward pass");
    CHECK_FAILS(tape.backward(sum(ones({2}))), "did not record", "set_requires_grad");
    CHECK_FAILS(tape.backward(x * 2), "(2)", "one element", "sum()");
    CHECK_FAILS(tape.backward(x * 2, ones({3})), "(3)", "(2)");
    CHECK_FAILS(tape.gradient(sum(x), {x, ones({2})}), "input 1", "set_requires_grad");
    const Tensor outers = sum(x);
    Tape inner;
    CHECK_FAILS(inner.backward(outers), "did not record");
}

TEST_CASE("a write to a tensor that the tape relies on is an error that names the op") {
    Tensor x = leaf({1, 2});
    Tape tape;
    const Tensor y = x * x;
    const Tensor loss = sum(y);
    SECTION("directly") { x.fill(0); }
    SECTION("through a view") { slice(x.detach(), 0, 1, 2).copy_from(ones({1})); }
    SECTION("through a pointer") { x.mutable_data<float>()[0] = 0; }
    SECTION("by an operator") {
        CHECK_FAILS(x += 1, "+=", "NoGrad");
        const NoGrad pause;
        x += 1;
    }
    CHECK_FAILS(tape.backward(loss), "multiply", "written", "clone()");
    CHECK_FALSE(x.grad().defined());
}

TEST_CASE("an overwritten result cannot be used as if its op had made it") {
    const Tensor x = leaf({1, 2});
    const Tape tape;
    const Tensor y = x * 2;
    y.mutable_data<float>()[0] = 0;
    CHECK_FAILS(sum(y), "sum", "overwritten", "multiply_by_number");
}

TEST_CASE("a rule can tell which outputs were used") {
    const Tensor x = leaf({1, 2});
    std::vector<bool> used;
    Tape tape;
    tape.backward(sum(run_op(Twins{&used}, x)[1] * 3));
    CHECK(used == std::vector{false, true});
    CHECK(has_values(x.grad(), {3, 3}));
}

TEST_CASE("faulty rules are errors that name the op") {
    const Tensor x = leaf({1, 2});
    Tape tape;
    const auto giving = [](const Tensors& gradients) {
        return doubling([=](const Tensor&, const Tensors&, const Tensor&) { return gradients; });
    };
    CHECK_FAILS(tape.backward(sum(giving({ones({2}), ones({2})})({x}))), "doubling", "2 gradients", "expected 1");
    CHECK_FAILS(tape.backward(sum(giving({ones({3})})({x}))), "doubling", "(3)", "(2)");
    CHECK_FAILS(tape.backward(sum(doubling(nullptr)({x}))), "doubling", "no backward rule", "detach()");
    CHECK_FAILS(tape.backward(sum(run_op(Ruleless{}, x))), "ruleless", "no backward rule");
    const Tensor other = leaf({4, 5});
    CHECK(has_values(tape.gradient(sum(run_op(Ruleless{}, x) * other), {other})[0], {2, 3}));
}

TEST_CASE("an exception from a rule leaks nothing and leaves the tape usable") {
    const Tensor x = leaf({1, 2});
    const std::size_t live = memory_stats().live_bytes;
    {
        Tape tape;
        const Function throwing = doubling(
            [](const Tensor&, const Tensors&, const Tensor&) -> Tensors { throw std::domain_error("no"); });
        CHECK_THROWS_AS(tape.backward(sum(throwing({x * x}) * x)), std::domain_error);
        CHECK_FALSE(x.grad().defined());
        CHECK(has_values(tape.gradient(sum(x * x), {x})[0], {2, 4}));
    }
    CHECK(memory_stats().live_bytes == live);
}

TEST_CASE("a custom op that returns its input does not change what the input is") {
    const Function reversal = custom_op(
        "gradient_reversal", [](const Tensors& x) { return x[0]; },
        [](const Tensor& dy, const Tensors&, const Tensor&) { return Tensors{-dy}; });
    const Tensor x = leaf({1});
    Tape tape;
    const Tensor hidden = x * 1;
    tape.backward(reversal({hidden}) * 10 + hidden + reversal({x}) * 100);
    CHECK(has_values(x.grad(), {-109}));
}
