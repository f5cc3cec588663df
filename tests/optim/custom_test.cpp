// An optimizer of one's own, LBFGS and the plateau schedule. PyTorch's answers for the last two are in
// tests/parity.
#include "support/testing.hpp"
#include "tilegrad/tilegrad.hpp"

namespace tilegrad::testing {
namespace {

/// SGD with momentum, as a user would write it.
struct Heavy : optim::CustomOptimizer {
    explicit Heavy(const Tensors& parameters) {
        add_group(parameters, {.lr = 0.1, .momentum = 0.9, .state = {"momentum_buffer"}});
    }

    void update(const optim::Update& given) override {
        given.state[0].copy_from(given.momentum * given.state[0] + given.gradient);
        given.parameter.copy_from(given.parameter - given.lr * given.state[0]);
    }
};

Tensor valley(const Tensor& x) { return 100 * (x[1] - x[0].square()).square() + (1 - x[0]).square(); }

TEST_CASE("an optimizer of one's own works with schedules, Programs and saved states") {
    const DType dtype = GENERATE(DType::Float32, DType::BFloat16);
    const Tensor own = ones({3}, dtype).set_requires_grad();
    const Tensor twin = ones({3}, dtype).set_requires_grad();
    Heavy heavy({own});
    optim::SGD sgd({twin}, {.lr = 0.1, .momentum = 0.9});
    optim::Schedule own_schedule(heavy, optim::one_cycle(8));
    optim::Schedule twin_schedule(sgd, optim::one_cycle(8));
    const auto step = [](const Tensor& x, optim::Optimizer& optimizer, optim::Schedule& schedule) {
        Tape tape;
        tape.backward((x.sin() * arange(3)).sum());
        optimizer.step();
        optimizer.zero_grad();
        schedule.step();
        return NamedTensors();
    };
    Program program({}, [&](const NamedTensors& /*in*/) { return step(own, heavy, own_schedule); });
    for (int i = 0; i < 6; ++i) {
        i % 2 == 0 ? program.run({}) : step(own, heavy, own_schedule);
        step(twin, sgd, twin_schedule);
    }
    CHECK(close(own, twin));
    CHECK(own[2].item<float>() < 0.9);
    for (const auto& [key, value] : sgd.state_dict()) CHECK(close(heavy.state_dict().at(key), value));
    CHECK_FAILS(heavy.step(), "no parameter has a gradient");
}

TEST_CASE("LBFGS reaches the floor of Rosenbrock's valley, and resumes with the same bits") {
    const auto descend = [](const Tensor& x, optim::LBFGS& optimizer) {
        return optimizer.step([&] {
            Tape tape;
            Tensor loss = valley(x);
            tape.backward(loss);
            return loss;
        });
    };
    const optim::LBFGSOptions options{
        .max_iter = 15, .history_size = 4, .line_search_fn = optim::LineSearch::StrongWolfe};
    const Tensor x = from_vector({-1.2, 1.0}, {2}).set_requires_grad();
    optim::LBFGS optimizer({x}, options);
    CHECK(has_values(descend(x, optimizer), {24.2}, 1e-12));

    const Tensor copy = x.clone().set_requires_grad();
    optim::LBFGS resumed({copy}, options);
    resumed.load_state_dict(optimizer.state_dict());
    descend(x, optimizer);
    descend(copy, resumed);
    CHECK(same_bits(copy, x));
    for (int step = 0; step < 3; ++step) descend(x, optimizer);
    CHECK(has_values(x, {1, 1}, 1e-4));

    CHECK_FAILS(static_cast<optim::Optimizer&>(optimizer).step(), "LBFGS", "step(closure)");
    CHECK_FAILS(optimizer.step([&] { return valley(x); }), "LBFGS", "tape.backward(loss)");
    x.fill(NAN);
    CHECK_FAILS(descend(x, optimizer), "LBFGS", "nan");
}

TEST_CASE("a plateau schedule resumes") {
    optim::SGD optimizer({ones({1}).set_requires_grad()}, {.lr = 1});
    optim::ReduceLROnPlateau first(optimizer, {.patience = 1});
    for (const double score : {-5.0, -5.0}) first.step(score);
    optim::ReduceLROnPlateau second(optimizer, {.patience = 1});
    second.load_state_dict(first.state_dict());
    CHECK(optimizer.lr() == 1);
    second.step(NAN);
    CHECK(optimizer.lr() == 0.1);
}

}  // namespace
}  // namespace tilegrad::testing
