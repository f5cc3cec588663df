// Hooks, the NaN mode, the graph dump, whole derivatives and ops with several outputs.
#include "autograd/host_ops.hpp"
#include "support/testing.hpp"
#include "tilegrad/catch2.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

Tensor leaf(const std::vector<float>& values) { return floats(values, {std::ssize(values)}).set_requires_grad(); }

}  // namespace

TEST_CASE("a hook sees the whole gradient once, and may replace it") {
    const Tensor x = leaf({1, 2});
    Tape tape;
    const Tensor h = x * 3;
    Tensors seen;
    const auto watch = [&](const Tensor& gradient) { return seen.push_back(gradient), Tensor(); };
    on_gradient(h, watch);
    on_gradient(h, [](const Tensor& gradient) { return gradient * 10; });
    on_gradient(x, watch);
    on_gradient(x, [](const Tensor& gradient) { return gradient + 1; });
    on_gradient(x * 5, watch);
    tape.backward(sum(h * h + h));
    REQUIRE(seen.size() == 2);
    CHECK(has_values(seen[0], {7, 13}));
    CHECK(has_values(seen[1], {210, 390}));
    CHECK(has_values(x.grad(), {211, 391}));

    CHECK(has_values(tape.gradient(sum(x * 2), {x})[0], {3, 3}));
}

TEST_CASE("an inner tape runs its own hooks and the outer tape's, but not those of earlier inner tapes") {
    const Tensor w = leaf({1});
    Tape outer;
    const Tensor shifted = w + 1;
    on_gradient(w, [](const Tensor& gradient) { return gradient * 10; });
    for (int step = 0; step < 3; ++step) {
        Tape inner;
        on_gradient(w, [](const Tensor& gradient) { return gradient * 2; });
        on_gradient(shifted, [](const Tensor& gradient) { return gradient + 1; });
        CHECK(has_values(inner.gradient(sum(w * 3), {w})[0], {60}));
        CHECK(has_values(inner.gradient(sum(shifted * 3), {shifted})[0], {4}));
    }
    // The outer tape has recorded all three steps, so its own pass runs all their hooks.
    CHECK(has_values(outer.gradient(sum(shifted), {w})[0], {(1 + 3) * 10 * 2 * 2 * 2}));
}

TEST_CASE("a hook may write to its gradient, and ends with its tape") {
    const Tensor a = leaf({1, 2});
    const Tensor b = leaf({3, 4});
    for (const bool hooked : {true, false}) {
        Tape tape;
        if (hooked) on_gradient(a, [](const Tensor& gradient) { return gradient.fill(0), Tensor(); });
        const Tensors gradients = tape.gradient(sum(a + b), {a, b});
        CHECK(has_values(gradients[0], Doubles(2, hooked ? 0 : 1)));
        CHECK(has_values(gradients[1], {1, 1}));
    }
    CHECK_FAILS(on_gradient(a, [](const Tensor& g) { return g; }), "no running tape");
    Tape tape;
    on_gradient(a, [](const Tensor& gradient) { return sum(gradient); });
    CHECK_FAILS(tape.backward(sum(a)), "on_gradient", "(2)");
}

TEST_CASE("StopAtNan names the first op or rule that makes one") {
    const Tensor x = leaf({4, 0, -1});
    {
        const StopAtNan stop;
        CHECK_FAILS(tanh(sqrt(x * 2)), "sqrt: it produced a NaN at [2]", "[-2, 8]");
        CHECK_FAILS(floats({NAN}, {1}) * 2, "already had a NaN");
        CHECK_NOTHROW(1 / x);
        Tape tape;
        CHECK_FAILS(tape.backward(sum(sqrt(x * x) * 0)), "sqrt: its backward rule produced a NaN at [1]");
        const StopAtNan stricter({.infinity = true});
        CHECK_FAILS(1 / x, "an infinity at [1]");
    }
    CHECK_NOTHROW(sqrt(x));
}

TEST_CASE("a tape is drawn with its ops, options and leaves") {
    const Tensor w = randn({1, 2, 4}).set_requires_grad();
    Tape tape;
    sine(1, "a \"quoted\" name")({max_pool(w * 2, {.kernel = {2}})});
    const std::string dot = to_dot(tape, {{"weight", w}});
    INFO(dot);
    for (const char* part : {"digraph", "weight\\nfloat32 (1, 2, 4)", "kernel", "op0 -> op1", "op1 -> op2",
                             "a \\\"quoted\\\" name", "float32 (1, 2, 2)\\nsaved"}) {
        CHECK(dot.find(part) != std::string::npos);
    }
}

TEST_CASE("jacobian, hessian and jvp give the derivatives worked out by hand") {
    const Tensors inputs = {floats({1, 2}, {2}), arange(2), floats({3}, {})};
    const auto f = [](const Tensors& x) { return x[0] * x[0] * x[2] + x[1]; };
    const Tensors first = jacobian(f, inputs);
    CHECK(close(first[0], floats({6, 0, 0, 12}, {2, 2})));
    CHECK_FALSE(first[1].defined());
    CHECK(close(first[2], floats({1, 4}, {2})));

    const auto second = hessian([&](const Tensors& x) { return sum(f(x)); }, inputs);
    CHECK(close(second[0][0], floats({6, 0, 0, 6}, {2, 2})));
    CHECK(close(second[0][2], floats({2, 4}, {2})));
    CHECK(close(second[2][0], floats({2, 4}, {2})));
    CHECK(close(second[2][2], floats({0}, {})));
    CHECK_FALSE(second[1][0].defined());

    const auto [output, tangent] = jvp(f, inputs, {floats({1, -1}, {2}), {}, floats({10}, {})});
    CHECK(has_values(output, {3, 13}));
    CHECK(has_values(tangent, {16, 28}, 1e-6));
    CHECK_FALSE(inputs[0].requires_grad());
    CHECK(jacobian(f, {zeros({0}), zeros({0}), ones({})})[0].shape() == Shape{0, 0});
}

TEST_CASE("whole derivatives can be differentiated in turn") {
    const auto f = [](const Tensors& x) { return tanh(matmul(x[0], x[0])); };
    const Tensors x = {randn({2, 2}, DType::Float64)};
    const Tensor direction = randn({2, 2}, DType::Float64);
    CHECK_THAT(check_grad([&](const Tensors& in) { return jacobian(f, in)[0]; }, x), Passes());
    CHECK_THAT(check_grad([&](const Tensors& in) { return jvp(f, in, {direction}).tangent; }, x), Passes());
}

TEST_CASE("whole derivatives refuse what they cannot do") {
    const Tensors x = {floats({1, 2}, {2})};
    CHECK_FAILS(jvp(sine(), x, {ones({2})}), "jvp", "not written with ops");
    CHECK_FAILS(hessian([](const Tensors& in) { return sum(sine()(in)); }, x), "hessian", "not written with ops");
    CHECK_FAILS(hessian(sine(), x), "expected one element");
    CHECK_FAILS(jvp(sine(), x, {}), "0 tangents for 1");
    CHECK_FAILS(jvp(sine(), x, {ones({3})}), "(3)", "(2)");
    CHECK_FAILS(jacobian(sine(), {zeros({40'000})}), "more than");
}

TEST_CASE("a custom op may have several outputs, and save one for its rule") {
    const MultiFunction silu = custom_op(
        "silu",
        [](const Tensors& x) {
            const Tensor gate = sigmoid(x[0]);
            return Tensors{x[0] * gate, gate, x[0].to(DType::Int64)};
        },
        [](const Tensors& dy, const Tensors& x, const Tensors& y) {
            CHECK_FALSE(dy[2].defined());
            return Tensors{dy[0] * y[1] + (dy[0] * x[0] + dy[1]) * y[1] * (1 - y[1])};
        });
    CHECK_THAT(check_grad(silu, {randn({3})}, {.order = 2}), Passes());
    CHECK_THAT(check_grad([&](const Tensors& x) { return silu(x)[0]; }, {randn({3})}, {.order = 2}), Passes());
}
