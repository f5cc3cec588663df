// Higher derivatives through custom rules that save tensors or launch kernels.
#include "support/warnings.hpp"
#include "tilegrad/extend.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

Tensor swish_gradient(const Tensor& dy, const Tensor& x, const Tensor& s) { return dy * (s + x * s * (1 - s)); }

double second_derivative_at_zero(const Function& function) {
    return hessian(function, {zeros({}, DType::Float64)})[0][0].item<double>();
}

/// `a * b` for float32 vectors, by a kernel that no tape sees.
Tensor product_by_kernel(const Tensor& a, const Tensor& b) {
    Tensor y = empty(a.shape());
    launch({.name = "product", .space = {{y.numel()}}, .operands = {reads(a), reads(b), writes(y)}},
           [](const Block& block) {
               for (auto i = block.ranges[0].begin; i < block.ranges[0].end; ++i)
                   block.views[2].at<float>(i) = block.views[0].at<float>(i) * block.views[1].at<float>(i);
           });
    return y;
}

/// The gradient, at [1, 2], of the squared gradient of the sum of `function`.
Tensor penalty_gradient(const Function& function) {
    const Tensor w = floats({1, 2}, {2}).set_requires_grad();
    Tape outer;
    const Tensor g = [&] {
        Tape inner;
        return inner.gradient(sum(function({w})), {w})[0];
    }();
    outer.backward(sum(g * g) + 0 * sum(w));
    return w.grad();
}

}  // namespace

TEST_CASE("a saved tensor takes part in higher derivatives") {
    int forward_runs = 0;
    const Function swish = custom_op(
        "swish",
        [&](const Tensors& x, Tensors& saved) {
            ++forward_runs;
            saved = {x[0], Tensor(), sigmoid(x[0])};
            return x[0] * saved[2];
        },
        [](const Tensor& dy, const Tensors& /*x*/, const Tensor& /*y*/, const Tensors& saved) {
            return Tensors{swish_gradient(dy, saved[0], saved[2])};
        });
    const Tensor w = zeros({}).set_requires_grad();
    {
        Tape tape;
        tape.backward(swish({w}));
    }
    CHECK(has_values(w.grad(), {0.5}));
    CHECK(forward_runs == 1);
    CHECK(second_derivative_at_zero(swish) == 0.5);
    CHECK(check_grad(swish, {randn({5})}, {.order = 3}).passed());
}

TEST_CASE("so does one that is saved as an extra output") {
    const MultiFunction swish = custom_op(
        "swish",
        [](const Tensors& x) {
            const Tensor s = sigmoid(x[0]);
            return Tensors{x[0] * s, s};
        },
        [](const Tensors& dy, const Tensors& x, const Tensors& y) {
            return Tensors{swish_gradient(dy[0], x[0], y[1])};
        });
    CHECK(second_derivative_at_zero([&](const Tensors& x) { return swish(x)[0]; }) == 0.5);
}

TEST_CASE("a second run of the forward function draws the first one's random numbers") {
    Tensor first_noise;
    const Function noisy_square = custom_op(
        "noisy_square",
        [&](const Tensors& x, Tensors& saved) {
            const Tensor noise = rand({2});
            if (!first_noise.defined()) first_noise = noise;
            saved = {x[0] * noise};
            return saved[0] * x[0];
        },
        [](const Tensor& dy, const Tensors& /*x*/, const Tensor& /*y*/, const Tensors& saved) {
            return Tensors{2 * dy * saved[0]};
        });
    manual_seed(1);
    const Tensor gradient = penalty_gradient(noisy_square);
    CHECK(close(gradient, 8 * first_noise * first_noise * floats({1, 2}, {2})));
    CHECK(random_state().draws == 1);
}

TEST_CASE("a saved tensor must not be written") {
    const Tensor scale = full({2}, 3);
    const Function scaled = custom_op(
        "scaled", [&](const Tensors& x, Tensors& saved) { return x[0] * saved.emplace_back(scale); },
        [](const Tensor& dy, const Tensors& /*x*/, const Tensor& /*y*/, const Tensors& saved) {
            return Tensors{dy * saved[0]};
        });
    Tape tape;
    const Tensor loss = sum(scaled({ones({2}).set_requires_grad()}));
    scale.fill(4);
    CHECK_FAILS(tape.backward(loss), "scaled", "saved tensor 0", "written");
}

TEST_CASE("a gradient penalty through a kernel in a rule is not zeros in silence") {
    const auto square_with = [](const std::function<Tensor(const Tensor& dy, const Tensor& x)>& rule) {
        return custom_op(
            "square", [](const Tensors& x) { return x[0] * x[0]; },
            [=](const Tensor& dy, const Tensors& x, const Tensor& /*y*/) { return Tensors{rule(dy, x[0])}; });
    };
    CHECK(has_values(penalty_gradient(square_with([](auto& dy, auto& x) { return 2 * dy * x; })), {8, 16}));
    CHECK_FAILS(penalty_gradient(square_with([](auto& dy, auto& x) { return product_by_kernel(dy, 2 * x); })),
                "square", "not written with ops");
    CHECK_WARNS(penalty_gradient(square_with([](auto& dy, auto& x) { return dy * x + product_by_kernel(dy, x); })),
                "square", "a part of its backward rule");

    const Function saves_by_kernel = custom_op(
        "cube",
        [](const Tensors& x, Tensors& saved) { return saved.emplace_back(product_by_kernel(x[0], x[0])) * x[0]; },
        [](const Tensor& dy, const Tensors& /*x*/, const Tensor& /*y*/, const Tensors& saved) {
            return Tensors{3 * dy * saved[0]};
        });
    CHECK_WARNS(penalty_gradient(saves_by_kernel), "cube", "what it saves");
}
