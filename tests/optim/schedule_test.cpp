// Schedules beside the other things that change a rate.
#include "support/warnings.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;
using optim::Schedule;

namespace {

optim::SGD at_rate_one() { return optim::SGD({ones({}).set_requires_grad()}, {.lr = 1}); }

/// The rate after each of `count` calls.
Tensor rates(const optim::Optimizer& optimizer, int count, const std::function<void()>& step) {
    std::vector<double> seen;
    for (int i = 0; i < count; ++i) {
        step();
        seen.push_back(optimizer.lr());
    }
    return from_vector(seen, {count});
}

}  // namespace

TEST_CASE("a schedule goes on from the rate of set_lr") {
    optim::SGD optimizer = at_rate_one();
    Schedule schedule(optimizer, optim::step_decay(3));
    optimizer.set_lr(0.5);
    CHECK(has_values(rates(optimizer, 4, [&] { schedule.step(); }), {0.5, 0.5, 0.05, 0.05}, 1e-15));
    optimizer.set_lr(0);
    CHECK(has_values(rates(optimizer, 3, [&] { schedule.step(); }), {0, 0, 0}));
}

TEST_CASE("schedules multiply, also through a rate of zero, eagerly and in a program") {
    const double start = GENERATE(0.1, 0.0);
    const bool captures = GENERATE(false, true);
    optim::SGD optimizer = at_rate_one();
    Schedule warm_up(optimizer, optim::warm_up(2, optim::constant(), start));
    Schedule decay(optimizer, optim::step_decay(3, 0.5));
    CHECK(optimizer.lr() == start);
    const auto step = [&](const NamedTensors& /*in*/) -> NamedTensors {
        warm_up.step();
        decay.step();
        return {};
    };
    Program program({}, step);
    CHECK(has_values(rates(optimizer, 4, [&] { captures ? program.run({}) : step({}); }),
                     {(1 + start) / 2, 1, 0.5, 0.5}, 1e-15));
}

TEST_CASE("schedules that are made together share a base, and a later one starts from the present rate") {
    optim::SGD optimizer = at_rate_one();
    Schedule warm_up(optimizer, optim::warm_up(1, optim::constant(), 0.1));
    Schedule cosine(optimizer, optim::cosine(2, 0.2));
    warm_up.step();
    CHECK(has_values(rates(optimizer, 2, [&] { cosine.step(); }), {0.6, 0.2}, 1e-15));
    Schedule later(optimizer, optim::cosine(2, 0.1));
    CHECK(has_values(rates(optimizer, 2, [&] { later.step(); }), {0.15, 0.1}, 1e-15));
}

TEST_CASE("a run with two schedules and set_lr resumes, whatever is loaded first") {
    struct Run {
        optim::SGD optimizer = at_rate_one();
        Schedule cosine{optimizer, optim::cosine(4)};
        Schedule decay{optimizer, optim::step_decay(2, 0.5)};

        Tensor steps(int count) {
            return rates(optimizer, count, [this] {
                cosine.step();
                decay.step();
            });
        }
    };
    const bool optimizer_first = GENERATE(true, false);
    Run whole;
    whole.steps(1);
    whole.optimizer.set_lr(0.3);
    whole.steps(GENERATE(1, 3));  // The second stops where the cosine is zero.
    Run resumed;
    if (optimizer_first) resumed.optimizer.load_state_dict(whole.optimizer.state_dict());
    resumed.decay.load_state_dict(whole.decay.state_dict());
    resumed.cosine.load_state_dict(whole.cosine.state_dict());
    if (!optimizer_first) resumed.optimizer.load_state_dict(whole.optimizer.state_dict());
    CHECK(resumed.optimizer.lr() == whole.optimizer.lr());
    CHECK(same_bits(resumed.steps(4), whole.steps(4)));
    CHECK(whole.optimizer.lr() > 0);
}

TEST_CASE("a schedule that was not loaded with its optimizer warns, and keeps to its curve") {
    optim::SGD saved = at_rate_one();
    saved.set_lr(0.25);
    optim::SGD optimizer = at_rate_one();
    Schedule schedule(optimizer, optim::step_decay(1, 0.5));
    optimizer.load_state_dict(saved.state_dict());
    CHECK_WARNS(schedule.step(), "Schedule", "loaded with the rate 0.25", "set_lr()");
    CHECK(has_values(rates(optimizer, 2, [&] { schedule.step(); }), {0.25, 0.125}));
    CHECK(schedule.state_dict().size() == 2);
}

TEST_CASE("a rate that a rising curve takes past its base gets a warning") {
    optim::SGD optimizer = at_rate_one();
    Schedule schedule(optimizer, optim::one_cycle(10, {.cycle_momentum = false}));
    optimizer.set_lr(0.5);
    CHECK_WARNS(schedule.step(), "Schedule", "past the base of 1", "before making the schedule");
}
