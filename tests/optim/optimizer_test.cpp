// The formulas are held against PyTorch in tests/parity. These tests cover what is ours: layouts, dtypes, devices,
// groups, state and errors.
#include "tilegrad/optim/optimizer.hpp"

#include <cmath>
#include <limits>

#include "support/testing.hpp"
#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"
#include "tilegrad/optim/clip.hpp"
#include "tilegrad/optim/schedule.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

Tensor leaf(const Tensor& values) { return values.clone().set_requires_grad(); }

void step_with(optim::Optimizer& optimizer, const Tensor& gradient) {
    for (const Tensor& parameter : optimizer.parameters()) parameter.set_grad(gradient.to(parameter.dtype()));
    optimizer.step();
    optimizer.zero_grad();
}

using MakeOptimizer = std::function<optim::Optimizer(const Tensors&)>;

std::vector<MakeOptimizer> every_rule() {
    return {[](const Tensors& p) { return optim::SGD(p, {.lr = 0.1, .weight_decay = 0.1}); },
            [](const Tensors& p) { return optim::SGD(p, {.lr = 0.1, .momentum = 0.9, .nesterov = true}); },
            [](const Tensors& p) { return optim::Adam(p, {.lr = 0.1}); },
            [](const Tensors& p) { return optim::AdamW(p, {.lr = 0.1, .amsgrad = true}); },
            [](const Tensors& p) { return optim::RMSprop(p, {.momentum = 0.5, .centered = true}); }};
}

/// `parameter` after three steps with seeded gradients.
Tensor after_steps(const MakeOptimizer& make, Tensor parameter, Layout gradient_layout = Layout::ChannelsFirst) {
    const SeedScope seed(5);
    optim::Optimizer optimizer = make({parameter.set_requires_grad()});
    for (int step = 0; step < 3; ++step) step_with(optimizer, randn(parameter.shape()).to(gradient_layout));
    return parameter.detach();
}

}  // namespace

TEST_CASE("Adam follows its paper's algorithm at every length of a vector's tail") {
    manual_seed(1);
    for (std::int64_t length = 1; length <= 35; ++length) {
        const Tensor parameter = leaf(randn({length}));
        std::vector<double> expected = parameter.to_vector<double>();
        std::vector<double> mean(length);
        std::vector<double> square(length);
        optim::Adam optimizer({parameter}, {.lr = 0.05});
        for (int step = 1; step <= 4; ++step) {
            const Tensor gradient = randn({length});
            step_with(optimizer, gradient);
            const auto g = gradient.to_vector<double>();
            for (std::int64_t i = 0; i < length; ++i) {
                mean[i] = 0.9 * mean[i] + 0.1 * g[i];
                square[i] = 0.999 * square[i] + 0.001 * g[i] * g[i];
                expected[i] -= 0.05 * mean[i] / (1 - std::pow(0.9, step)) /
                               (std::sqrt(square[i] / (1 - std::pow(0.999, step))) + 1e-8);
            }
        }
        CHECK(has_values(parameter, expected, 1e-6));
    }
}

TEST_CASE("updates have the same bits in any layout and on any device") {
    manual_seed(2);
    const Tensor start = randn({7, 33, 15, 11});
    for (const MakeOptimizer& make : every_rule()) {
        const Tensor plain = after_steps(make, start.clone());
        CHECK(!close(plain, start, 1e-3));
        CHECK(same_bits(after_steps(make, start.clone(), Layout::ChannelsLast), plain));
        CHECK(same_bits(after_steps(make, start.to(Layout::ChannelsLast)), plain));
        CHECK(same_bits(after_steps(make, strided_copy(start)), plain));
        CHECK(close(after_steps(make, start.to(DType::Float64)), plain, 1e-4));
        const DeviceScope tiles(Device({.tiles = 7, .tile_memory = 64 << 10, .workers = 2, .isolated = true}));
        CHECK(same_bits(after_steps(make, start.clone()), plain));
    }
}

TEST_CASE("16-bit parameters keep float32 state") {
    // The square of this gradient, and eps, are zero in float16.
    const Tensor parameter = leaf(ones({20}, DType::Float16));
    optim::Adam optimizer({parameter}, {.lr = 0.25});
    step_with(optimizer, full({20}, 1e-4));
    CHECK(close(parameter, full({20}, 0.75)));
    CHECK(optimizer.state_dict().at("0.exp_avg_sq.0").dtype() == DType::Float32);
}

TEST_CASE("the averages of a dead unit end at zero, not among the slow subnormal numbers") {
    const Tensor parameter = leaf(ones({3}));
    optim::Adam optimizer({parameter});
    step_with(optimizer, ones({3}));
    for (int step = 0; step < 1000; ++step) step_with(optimizer, zeros({3}));
    CHECK(has_values(optimizer.state_dict().at("0.exp_avg.0"), {0, 0, 0}));
}

TEST_CASE("a parameter that joins late starts its own bias correction") {
    const Tensor early = leaf(zeros({}));
    const Tensor late = leaf(zeros({}));
    optim::Adam optimizer({early, late}, {.lr = 0.5});
    for (int step = 0; step < 5; ++step) {
        early.set_grad(ones({}));
        if (step == 4) late.set_grad(ones({}));
        optimizer.step();
    }
    CHECK(has_values(early, {-2.5}, 1e-6));
    CHECK(has_values(late, {-0.5}, 1e-6));
}

TEST_CASE("groups have their own options, and a schedule scales each") {
    const Tensor a = leaf(ones({2}));
    const Tensor b = leaf(ones({2}));
    optim::SGD optimizer({a}, {.lr = 0.5});
    optimizer.add_group({b}, {.lr = 0.25, .weight_decay = 1});
    CHECK(optimizer.group_count() == 2);
    optim::Schedule schedule(optimizer, optim::step_decay(1, 0.5));
    step_with(optimizer, ones({2}));
    CHECK(has_values(a, {0.5, 0.5}));
    CHECK(has_values(b, {0.5, 0.5}));
    schedule.step();
    CHECK(optimizer.lr(0) == 0.25);
    CHECK(optimizer.lr(1) == 0.125);
    optimizer.set_lr(2, 1);
    CHECK(optimizer.lr(0) == 0.25);
    CHECK(optimizer.lr(1) == 2);
    optimizer.add_group({leaf(ones({}))}, {});
    CHECK_FAILS(schedule.step(), "made for 2 groups", "now has 3");
}

TEST_CASE("gradients of small batches add up to the large batch's") {
    manual_seed(3);
    const Tensor data = randn({4, 6, 5});
    const Tensor whole = leaf(ones({5}));
    const Tensor parts = leaf(ones({5}));
    const auto accumulate = [](const Tensor& weight, const Tensor& batch, int count) {
        Tape tape;
        tape.backward(mean(batch * weight * weight) / count);
    };
    accumulate(whole, data, 1);
    for (int i = 0; i < 4; ++i) accumulate(parts, data[i], 4);
    optim::SGD({whole, parts}, {.lr = 1}).step();
    CHECK(!close(whole, ones({5}), 1e-3));
    CHECK(close(parts, whole));
}

TEST_CASE("a fresh optimizer and schedule go on from saved states with the same bits") {
    for (const MakeOptimizer& make : every_rule()) {
        const Tensor original = leaf(randn({19}));
        optim::Optimizer first = make({original});
        optim::Schedule first_schedule(first, optim::warm_up(2, optim::cosine(5)));
        for (int step = 0; step < 3; ++step) {
            step_with(first, randn({19}));
            first_schedule.step();
        }
        const Tensor copy = leaf(original);
        optim::Optimizer second = make({copy});
        optim::Schedule second_schedule(second, optim::warm_up(2, optim::cosine(5)));
        second.load_state_dict(first.state_dict());
        second_schedule.load_state_dict(first_schedule.state_dict());
        for (int step = 0; step < 2; ++step) {
            const Tensor gradient = randn({19});
            step_with(first, gradient);
            step_with(second, gradient);
            first_schedule.step();
            second_schedule.step();
        }
        CHECK(same_bits(copy, original));
        CHECK(second_schedule.steps_taken() == 5);
    }
}

TEST_CASE("a state with an impossible step count or rate is refused, and changes nothing") {
    optim::Adam optimizer({leaf(ones({2}))}, {.lr = 0.5});
    optim::Schedule schedule(optimizer, optim::constant());
    const auto load_with = [](auto& object, const std::string& key, Number value) {
        NamedTensors state = object.state_dict();
        state[key] = full_like(state[key], value);
        object.load_state_dict(state);
    };
    for (const std::int64_t count : {std::int64_t{-1}, std::int64_t{INT64_MAX}}) {
        CHECK_FAILS(load_with(optimizer, "0.steps", count), "Adam", "step count is " + std::to_string(count));
        CHECK_FAILS(load_with(schedule, "steps", count), "Schedule", "step count is " + std::to_string(count));
    }
    CHECK_FAILS(load_with(schedule, "base_lrs", NAN), "Schedule", "rate");
    CHECK_FAILS(load_with(schedule, "base_lrs", -1), "Schedule", "rate -1");
    schedule.step();
    CHECK(schedule.steps_taken() == 1);
    CHECK(optimizer.lr() == 0.5);
    CHECK(has_values(optimizer.state_dict().at("0.steps"), {0}));
}

TEST_CASE("curves hold where PyTorch would refuse or divide by zero") {
    CHECK(optim::one_cycle(10).lr(50, 1) == optim::one_cycle(10).lr(9, 1));
    for (const std::int64_t steps : {1, 2, 10}) {
        for (const double rising : {0.0, 0.1, 0.5, 1.0}) {
            const optim::Curve curve = optim::one_cycle(steps, {.pct_start = rising});
            for (std::int64_t step = 0; step <= steps; ++step)
                CHECK((curve.lr(step, 1) > 0 && curve.lr(step, 1) <= 1));
        }
    }
    CHECK(optim::warm_up(0).lr(0, 0.5) == 0.5);
}

TEST_CASE("clipping scales all gradients together, and leaves shared data alone") {
    const Tensor shared = floats({3, -4}, {2});
    const Tensors parameters{leaf(zeros({2})), leaf(zeros({2})), leaf(zeros({1})), leaf(zeros({7}))};
    parameters[0].set_grad(shared);
    parameters[1].set_grad(shared);
    parameters[2].set_grad(full({1}, std::sqrt(50.0)));
    CHECK(has_values(optim::clip_grad_norm(parameters, 20), {10}, 1e-6));
    CHECK(has_values(parameters[0].grad(), {3, -4}));
    CHECK(has_values(optim::clip_grad_norm(parameters, 5), {10}, 1e-6));
    CHECK(has_values(parameters[1].grad(), {1.5, -2}, 1e-6));
    CHECK(has_values(shared, {3, -4}));
    CHECK(!parameters[3].grad().defined());
    optim::clip_grad_value(parameters, 1.75);
    CHECK(has_values(parameters[0].grad(), {1.5, -1.75}, 1e-6));
    CHECK(has_values(optim::clip_grad_norm(parameters, 9, std::numeric_limits<double>::infinity()), {1.75}));
    CHECK_FAILS(optim::clip_grad_norm(parameters, -1), "max_norm is -1");
}

TEST_CASE("mistakes with optimizers say what to change") {
    const Tensor parameter = leaf(ones({2}));
    CHECK_FAILS(optim::SGD(Tensors{}), "SGD", "no parameters", "TILEGRAD_CHILD");
    CHECK_FAILS(optim::Adam({parameter, parameter}), "Adam", "parameter 1", "twice");
    CHECK_FAILS(optim::Adam({parameter, Tensor()}), "parameter 1 is undefined");
    CHECK_FAILS(optim::Adam({ones({2}, DType::Int64)}), "Adam", "int64");
    CHECK_FAILS(optim::AdamW({parameter}, {.lr = std::nan("")}), "AdamW", "lr is nan");
    CHECK_FAILS(optim::Adam({parameter}, {.betas = {0.9, 1}}), "betas[1] is 1");
    CHECK_FAILS(optim::SGD({parameter}, {.nesterov = true}), "nesterov needs a momentum");
    CHECK_FAILS(optim::cosine(0), "cosine", "steps is 0");

    optim::SGD optimizer({parameter});
    CHECK_FAILS(optimizer.step(), "no parameter has a gradient", "tape.backward");
    CHECK_FAILS(optimizer.lr(1), "no group 1");
    CHECK_FAILS(optim::Schedule(optimizer, optim::one_cycle(10)), "SGD has none", "cycle_momentum");
    CHECK_FAILS(optim::Schedule(optimizer, {[](std::int64_t, double) { return -1.0; }}), "rate -1 at step 0");
    CHECK_FAILS(optimizer.load_state_dict(optim::Adam({parameter}, {.lr = 7}).state_dict()), "extra: 0.exp_avg.0");
    CHECK(optimizer.lr() == 1e-3);
}
