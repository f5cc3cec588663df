// A Program among the things that change between its runs: it does what its function would, or says so.
#include <random>

#include "support/warnings.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

using Step = std::function<Tensor(const Tensor&)>;

Program captured(const Step& function, const Shape& shape = {}) {
    return {{{"x", {shape}}},
            [&](const NamedTensors& in) -> NamedTensors { return {{"y", function(in.at("x"))}}; }};
}

Tensor run(Program& program, const Tensor& x = ones({})) { return program.run({{"x", x}}).at("y"); }

/// Descent on w * w from 8, in which each step halves w.
struct Descent {
    Tensor w = full({}, 8).set_requires_grad();
    optim::SGD optimizer{{w}, {.lr = 0.25}};
    Step accumulate = [this](const Tensor& x) {
        Tape tape;
        Tensor loss = w * w * x;
        tape.backward(loss);
        return loss;
    };
    Step afresh = [this](const Tensor& x) {
        optimizer.zero_grad();
        return accumulate(x);
    };
};

/// A model that is trained by a function of one of several forms, or by Programs of it.
struct Trainee {
    nn::Sequential model{nn::Linear(3, 4), nn::Tanh(), nn::Dropout(0.25), nn::Linear(4, 1)};
    optim::AdamW optimizer{model.parameters(), {.lr = 0.05}};
    optim::Schedule schedule{optimizer, optim::cosine(30)};
    std::vector<Program> programs;
    unsigned form;

    bool steps_inside() const { return (form & 1U) != 0; }
    Tensor step(const Tensor& x) {
        if ((form & 2U) != 0) optimizer.zero_grad();
        Tape tape;
        Tensor loss = mean(pow(model(x) - 1, 2));
        tape.backward(loss);
        if (!steps_inside()) return loss;
        if ((form & 4U) != 0) optim::clip_grad_norm(model.parameters(), 0.3);
        optimizer.step();
        schedule.step();
        if ((form & 8U) != 0) optimizer.zero_grad();
        return loss;
    }
    void capture() {
        programs.push_back(captured([this](const Tensor& x) { return step(x); }, {2, 3}));
    }
};

/// The losses, and the weights and gradients after each of a random sequence of actions.
Tensors history(unsigned seed, bool uses_programs) {
    manual_seed(seed);
    std::mt19937 random(seed);
    Trainee trainee{.form = seed % 16};
    const Tensors parameters = trainee.model.parameters();
    nn::Module& first_layer = trainee.model[0];
    if (uses_programs) trainee.capture();
    Tensors seen;
    for (int count = 0; count < 30; ++count) {
        const auto action = random() % 12;
        const auto choice = random();
        if (action < 4) {
            const Tensor x = randn({2, 3});
            const bool replays = uses_programs && action > 0;
            seen.push_back(replays ? run(trainee.programs[choice % trainee.programs.size()], x) : trainee.step(x));
        } else if (action < 6) {
            if (parameters.back().grad().defined()) trainee.optimizer.step();
        } else if (action == 6) {
            seen.push_back(optim::clip_grad_norm(parameters, choice % 2 == 0 ? 0.1 : 1e9));
        } else if (action == 7) {
            trainee.optimizer.zero_grad();
        } else if (action == 8) {
            for (const Tensor& parameter : trainee.model.trainable_parameters())
                parameter.set_grad(zeros_like(parameter));
        } else if (action == 9) {
            trainee.optimizer.set_lr(0.01 * static_cast<double>(1 + choice % 5));
        } else if (action == 10) {
            if (uses_programs) trainee.capture();
        } else {
            const bool freezes = parameters[0].requires_grad();
            freezes ? first_layer.freeze() : first_layer.unfreeze();
            // A Program follows a freeze by itself, unless it steps. Otherwise it must refuse, and is made again.
            if (uses_programs && (!freezes || trainee.steps_inside())) {
                const Tensor x = zeros({2, 3});
                if (trainee.steps_inside()) CHECK_FAILS(run(trainee.programs.back(), x), "frozen since");
                trainee.programs.clear();
                trainee.capture();
            }
        }
        for (const Tensor& parameter : parameters) {
            seen.push_back(parameter.clone());
            seen.push_back(parameter.grad().defined() ? parameter.grad().clone() : empty({0}));
        }
    }
    return seen;
}

}  // namespace

TEST_CASE("a program equals its function in any sequence of runs, steps, clips, freezes and captures") {
    const EnvironmentScope strict("TILEGRAD_STRICT", "1");
    for (unsigned seed = 0; seed < 96; ++seed) {
        CAPTURE(seed);
        const Tensors expected = history(seed, false);
        const Tensors actual = history(seed, true);
        REQUIRE(actual.size() == expected.size());
        Verdict verdict;
        for (std::size_t i = 0; verdict && i < actual.size(); ++i) verdict = same_bits(actual[i], expected[i]);
        REQUIRE(verdict);
    }
}

TEST_CASE("code between runs may replace the gradients") {
    Descent descent;
    const std::string habit = GENERATE("clip", "second program", "accumulate", "update program");
    CAPTURE(habit);
    if (habit == "accumulate") descent.w.set_grad(zeros_like(descent.w));
    Program program = captured(habit == "accumulate" ? descent.accumulate : descent.afresh);
    std::optional<Program> other;
    if (habit == "second program") other = captured(descent.afresh);
    if (habit == "update program") {
        other = captured([&](const Tensor& x) {
            descent.optimizer.step();
            descent.optimizer.zero_grad();
            return x;
        });
    }
    for (int step = 0; step < 3; ++step) {
        run(program);
        if (habit == "clip") optim::clip_grad_norm({descent.w}, 1e6);
        habit == "update program" ? static_cast<void>(run(*other)) : descent.optimizer.step();
        if (habit == "accumulate") descent.w.set_grad(zeros_like(descent.w));
    }
    CHECK(has_values(descent.w, {1}));
}

TEST_CASE("a run adds to the gradients that it finds, and leaves earlier ones alone") {
    Descent descent;
    Program program = captured(descent.accumulate);
    CHECK_FALSE(descent.w.grad().defined());
    run(program);
    const Tensor first = descent.w.grad();
    run(program, full({}, 10));
    CHECK(has_values(descent.w.grad(), {176}));
    CHECK(has_values(first, {16}));
}

TEST_CASE("a program that reads a gradient refuses a leaf without one") {
    const Tensor w = ones({}).set_requires_grad();
    w.set_grad(full({}, 2));
    Program program = captured([&](const Tensor& x) {
        Tensor y = x * w.grad();
        w.set_grad({});
        return y;
    });
    CHECK(has_values(w.grad(), {2}));
    w.set_grad(full({}, 5));
    CHECK(has_values(run(program), {5}));
    CHECK_FAILS(run(program), "Program", "reads the gradient", "has none now");
}

TEST_CASE("assigning to a captured handle is refused if the next call would see it") {
    Tensor previous = zeros({});
    CHECK_FAILS(captured([&](const Tensor& x) {
                    Tensor difference = x - previous;
                    previous = x;
                    return difference;
                }),
                "keeps its input 'x'", "copy_from");
    previous = zeros({});
    Program differences = captured([&](const Tensor& x) {
        Tensor difference = x - previous;
        previous.copy_from(x);
        return difference;
    });
    for (const auto& [x, expected] : {std::pair(1, 1.0), {3, 2.0}, {6, 3.0}})
        CHECK(has_values(run(differences, full({}, x)), {expected}));

    Tensor a = zeros({});
    Tensor b = ones({});
    const auto after = [&](const std::function<void()>& change) {
        return captured([&](const Tensor& x) {
            Tensor y = x + a;
            change();
            return y;
        });
    };
    CHECK_FAILS(after([&] { std::swap(a, b); }), "captured handle", "std::swap");
    CHECK_FAILS(after([&] { b = std::exchange(a, Tensor(b)); }), "captured handle");
    CHECK_FAILS(after([&] { a = floats({5}, {}); }), "captured handle");
    b = zeros({2, 2});
    CHECK_FAILS(after([&] { b = transpose(b); }), "captured handle");
    a = ones({});
    Program harmless = after([&] {
        Tensor local = a;
        local = b;
    });
    CHECK(has_values(run(harmless), {2}));
    CHECK_WARNS(captured([&](const Tensor& x) { return (previous = x) * 2; }), "keeps its input 'x'", "no values");

    Tensor made_once;
    CHECK_FAILS(captured([&](const Tensor& x) {
                    if (!made_once.defined()) made_once = floats({1}, {});
                    return (made_once += x) * 1;
                }),
                "outlives");
}

TEST_CASE("seeding inside a program acts in each run") {
    const bool is_scoped = GENERATE(true, false);
    const Step noisy = [&](const Tensor& x) {
        Tensor y = x + rand({});
        if (is_scoped) {
            const SeedScope seed(5);
            y = y + 10 * rand({});
        } else {
            manual_seed(5);
        }
        return y + 100 * rand({});
    };
    manual_seed(1);
    Program program = captured(noisy);
    const Tensor replayed = stack({run(program), run(program), rand({})});
    manual_seed(1);
    CHECK(same_bits(replayed, stack({noisy(ones({})), noisy(ones({})), rand({})})));
}

TEST_CASE("later runs leave an output alone that is a captured tensor or a constant") {
    Tensor count = zeros({});
    Program counter = captured([&](const Tensor& /*x*/) { return count += 1; });
    CHECK(has_values(stack({run(counter), run(counter), run(counter)}), {1, 2, 3}));
    Program constant = captured([](const Tensor& /*x*/) { return floats({7}, {}); });
    run(constant).fill(0);
    CHECK(has_values(run(constant), {7}));
}

TEST_CASE("a captured tensor carries on when a tracked value is added to it") {
    Descent descent;
    Tensor total = zeros({});
    Program program = captured([&](const Tensor& x) {
        Tape tape;
        Tensor loss = descent.w * x;
        total += loss;
        tape.backward(loss);
        return loss;
    });
    run(program);
    run(program);
    CHECK(has_values(total, {16}));
}

TEST_CASE("a run writes its inputs where the function would") {
    Program program = captured([](const Tensor& x) { return x[0].fill(9) * 1; }, {2, 2});
    const Tensor x = zeros({2, 2});
    run(program, transpose(x));
    CHECK(has_values(x, {9, 0, 9, 0}));

    const Tensor state = floats({1, 2, 3, 4}, {4});
    Program shift = captured([&](const Tensor& part) { return slice(state, 0, 1, 3).copy_from(part); }, {2});
    CHECK_FAILS(run(shift, slice(state, 0, 0, 2)), "shares memory", "clone()");
    run(shift, slice(state, 0, 1, 3));
    CHECK(has_values(state, {1, 2, 3, 4}));
}

TEST_CASE("a program notices the changes to its model that it cannot follow") {
    nn::Sequential model(nn::Linear(2, 2), nn::Dropout(0.5));
    optim::SGD optimizer(model.parameters());
    const Tensor x = ones({1, 2});
    Program program = captured(
        [&](const Tensor& input) {
            Tape tape;
            tape.backward(sum(model(input)));
            optimizer.step();
            optimizer.zero_grad();
            return input;
        },
        x.shape());
    run(program, x);
    SECTION("dtype") {
        model.to(DType::Float64);
        CHECK_FAILS(run(program, x), "Program", "Module::to", "again");
    }
    SECTION("mode") {
        model.eval();
        CHECK_WARNS(run(program, x), "Program", "Dropout", "training mode");
    }
    SECTION("freeze") {
        model.freeze();
        CHECK_WARNS(run(program, x), "Program", "frozen since");
    }
    SECTION("weight") {
        dynamic_cast<nn::Linear&>(model[0]).weight = ones({2, 2});
        CHECK_WARNS(run(program, x), "Program", "'weight'", "copy_from()");
    }
    SECTION("optimizer") {
        optimizer = optim::SGD(model.parameters());
        CHECK_WARNS(run(program, x), "Program", "replaced");
    }
    SECTION("group") {
        optimizer.add_group({ones({}).set_requires_grad()}, {});
        CHECK_WARNS(run(program, x), "Program", "another group");
    }
}

TEST_CASE("a function that sets the mode itself may run in any") {
    nn::Dropout dropout(0.5);
    Program program = captured([&](const Tensor& x) {
        dropout.eval();
        return dropout(x) * 2;
    });
    dropout.train();
    CHECK(has_values(run(program), {2}));
}

TEST_CASE("a function that unfreezes a leaf gives its gradient to a later step") {
    Descent descent;
    Program program = captured([&](const Tensor& x) {
        descent.w.set_requires_grad();
        return descent.afresh(x);
    });
    descent.w.set_requires_grad(false);
    run(program);
    descent.optimizer.step();
    CHECK(has_values(descent.w, {4}));
}

TEST_CASE("a run under a tape warns of the gradients that it loses") {
    const Tensor w = ones({}).set_requires_grad();
    Program with_weight = captured([&](const Tensor& x) { return x * w; });
    Program plain = captured([](const Tensor& x) { return x * 2; });
    const Tape tape;
    CHECK_WARNS(run(plain, w * 3), "Program", "input 'x'", "detach()");
    CHECK_WARNS(run(with_weight), "Program", "NoGrad");
    CHECK(has_values(run(plain), {2}));
}
