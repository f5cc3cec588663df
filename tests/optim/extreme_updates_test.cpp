// Optimizers and clipping on extreme gradients and options, against their formulas in long double.
#include <cmath>

#include "support/testing.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/optim/clip.hpp"
#include "tilegrad/optim/optimizer.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

using Wide = long double;
using Values = std::vector<double>;

/// One element of a parameter, and its state.
struct Element {
    Wide p = 1;
    Wide mean = 0;
    Wide square = 0;
    Wide largest = 0;
    Wide velocity = 0;
};

void update(Element& e, Wide g, int step, const optim::SGDOptions& o) {
    g += o.weight_decay * e.p;
    e.velocity = step == 1 ? g : o.momentum * e.velocity + g;
    e.p -= o.lr * (o.nesterov ? g + o.momentum * e.velocity : e.velocity);
}

void update(Element& e, Wide g, int step, const optim::AdamOptions& o) {
    g += o.weight_decay * e.p;
    e.mean = o.betas[0] * e.mean + (1 - o.betas[0]) * g;
    e.square = o.betas[1] * e.square + (1 - o.betas[1]) * g * g;
    e.largest = o.amsgrad ? std::max(e.largest, e.square) : e.square;
    const Wide root = std::sqrt(e.largest / (1 - std::pow(o.betas[1], step)));
    if (e.mean != 0) e.p -= o.lr * e.mean / (1 - std::pow(o.betas[0], step)) / (root + o.eps);
}

void update(Element& e, Wide g, int step, const optim::AdamWOptions& o) {
    e.p *= 1 - o.lr * o.weight_decay;
    update(e, g, step, optim::AdamOptions{o.lr, o.betas, o.eps, 0, o.amsgrad});
}

void update(Element& e, Wide g, int /*step*/, const optim::RMSpropOptions& o) {
    e.square = o.alpha * e.square + (1 - o.alpha) * g * g;
    if (o.centered) e.mean = o.alpha * e.mean + (1 - o.alpha) * g;
    e.velocity = o.momentum * e.velocity + (g == 0 ? 0 : g / (std::sqrt(e.square - e.mean * e.mean) + o.eps));
    e.p -= o.lr * e.velocity;
}

/// Each element meets three of the `sizes` in turn, in every order. A new optimizer takes over after each step.
template <class Optimizer, class Options>
void check_steps(const Options& options, DType dtype, const Values& sizes) {
    const auto n = std::ssize(sizes);
    const Tensor p = ones({n * n * n}, dtype).set_requires_grad();
    std::vector<Element> elements(p.numel());
    Values farthest(p.numel(), 1);
    NamedTensors state;
    std::int64_t period = 1;
    for (int step = 1; step <= 3; ++step, period *= n) {
        Values gradient(p.numel());
        for (std::int64_t i = 0; i < p.numel(); ++i) gradient[i] = sizes[i / period % n];
        p.set_grad(from_vector(gradient, p.shape()).to(dtype));
        gradient = p.grad().to_vector<double>();
        Optimizer optimizer({p}, options);
        if (step > 1) optimizer.load_state_dict(state);
        optimizer.step();
        state = optimizer.state_dict();

        const Values actual = p.to_vector<double>();
        const double tolerance = dtype == DType::Float64 ? 1e-12 : (dtype == DType::Float32 ? 1e-5 : 2e-2);
        int wrong = 0;
        for (std::int64_t i = 0; i < p.numel(); ++i) {
            update(elements[i], gradient[i], step, options);
            const auto expected = static_cast<double>(elements[i].p);
            farthest[i] = std::max(farthest[i], std::abs(expected));
            if (std::abs(actual[i] - expected) <= tolerance * farthest[i] || wrong++ > 0) continue;
            UNSCOPED_INFO("gradients " << sizes[i % n] << ", " << sizes[i / n % n] << ", " << sizes[i / n / n]
                                       << " give " << actual[i] << " at step " << step << ", not " << expected);
        }
        CHECK(wrong == 0);
    }
}

Values sizes_for(DType dtype) {
    if (dtype == DType::Float64) return {0, 1, -1e-200, 1e-30, 1e160, -1e308, 1e308};
    if (dtype == DType::Float16) return {0, 1, -1e-7, 1e-3, 300, -6e4, 6e4};
    return {0, 1, -1e-30, 1e-21, 1e20, -3e38, 3e38};
}

/// Leaves of ones with these gradients.
Tensors with_gradients(const std::vector<Values>& gradients, DType dtype) {
    Tensors parameters;
    for (const Values& values : gradients) {
        parameters.push_back(ones({std::ssize(values)}, dtype).set_requires_grad());
        parameters.back().set_grad(from_vector(values, {std::ssize(values)}).to(dtype));
    }
    return parameters;
}

}  // namespace

TEST_CASE("Adam survives a gradient whose square overflows") {
    const Tensor p = ones({1}).set_requires_grad();
    optim::Adam adam({p}, {.lr = 0.1});
    for (const auto& [gradient, expected] : {std::pair(1e20, 0.9), {1, 0.833}, {1, 0.781}}) {
        p.set_grad(full({1}, gradient));
        adam.step();
        CHECK(has_values(p, {expected}, 3e-4));
    }
}

TEST_CASE("adaptive optimizers follow their formulas for any gradients and options") {
    const DType dtype = GENERATE(DType::Float32, DType::Float64, DType::Float16, DType::BFloat16);
    const double eps = GENERATE(1e-8, 0.0, 1e-50, 1e30);
    CAPTURE(dtype, eps);
    const Values sizes = sizes_for(dtype);
    check_steps<optim::Adam>(optim::AdamOptions{.lr = 0.1, .eps = eps}, dtype, sizes);
    check_steps<optim::Adam>(optim::AdamOptions{.lr = 0.1, .betas = {0, 0}, .eps = eps}, dtype, sizes);
    check_steps<optim::AdamW>(optim::AdamWOptions{.lr = 0.1, .eps = eps, .amsgrad = true}, dtype, sizes);
    check_steps<optim::RMSprop>(optim::RMSpropOptions{.eps = eps}, dtype, sizes);
    check_steps<optim::RMSprop>(optim::RMSpropOptions{.eps = eps, .momentum = 0.5, .centered = true}, dtype, sizes);
}

TEST_CASE("SGD follows its formula for huge and tiny options") {
    const Values huge{0, 1, 1e20, -1e38, 1e38};
    const DType dtype = GENERATE(DType::Float32, DType::BFloat16);
    check_steps<optim::SGD>(optim::SGDOptions{.lr = 1e-42}, dtype, huge);
    check_steps<optim::SGD>(optim::SGDOptions{.lr = 1e-38, .momentum = 0.9, .nesterov = true}, dtype, huge);
    check_steps<optim::SGD>(optim::SGDOptions{.lr = 1e40}, dtype, {0, 1e-30, -1e-20});
    check_steps<optim::SGD>(optim::SGDOptions{.lr = 1e-41, .weight_decay = 1e40}, dtype, huge);
}

TEST_CASE("an infinite or NaN gradient spoils only its own element") {
    const Tensor p = with_gradients({{1, INFINITY, NAN, 1e20}}, DType::Float32)[0];
    optim::Adam({p}, {.lr = 0.1}).step();
    CHECK(has_values(p, {0.9, NAN, NAN, 0.9}, 1e-6));
}

TEST_CASE("clipping scales gradients of any size to the limit") {
    const auto [dtype, unit, limit] = GENERATE(table<DType, double, double>({{DType::Float32, 1e20, 1},
                                                                             {DType::Float32, 8e37, 1},
                                                                             {DType::Float32, 1e30, 1e-20},
                                                                             {DType::BFloat16, 0x1p100, 1},
                                                                             {DType::Float16, 0x1.fp13, 1},
                                                                             {DType::Float64, 1e200, 1}}));
    const double p = GENERATE(1.0, 2.0, 8.0, INFINITY);
    CAPTURE(dtype, unit, limit, p);
    const double length = std::isinf(p) ? 4 : std::pow(std::pow(3, p) + 2 * std::pow(4, p), 1 / p);
    const double tolerance = size_of(dtype) == 2 ? 4e-3 : 1e-6;
    const Tensors parameters = with_gradients({{3 * unit, -4 * unit}, {4 * unit}}, dtype);
    const Tensor total = optim::clip_grad_norm(parameters, limit, p);
    CHECK(total.dtype() == (dtype == DType::Float64 ? dtype : DType::Float32));
    CHECK(close(total, full({}, length * unit, DType::Float64).to(total.dtype()), 1e-6));
    CHECK(has_values(parameters[0].grad() / limit, {3 / length, -4 / length}, tolerance));
    CHECK(has_values(parameters[1].grad() / limit, {4 / length}, tolerance));
}

TEST_CASE("clipping measures tiny gradients, and leaves them alone") {
    const Tensors parameters = with_gradients({{3e-30}, {4e-30}}, DType::Float32);
    const double limit = GENERATE(1.0, 1e300, INFINITY);
    CHECK(has_values(optim::clip_grad_norm(parameters, limit) * 1e30, {5}, 1e-6));
    optim::clip_grad_value(parameters, limit);
    CHECK(same_bits(parameters[0].grad(), full({1}, 3e-30)));
}
