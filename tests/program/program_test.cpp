#include "reference_models.hpp"
#include "support/testing.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

/// A reference model on a small part of its batch.
benchmarks::Training seeded_training(std::string_view name) {
    manual_seed(3);
    benchmarks::Training training = benchmarks::reference_training(name);
    const std::int64_t count = name == "mlp" ? 32 : training.input.size(0) / 4;
    training.input = slice(training.input, 0, 0, count);
    training.target = slice(training.target, 0, 0, count);
    return training;
}

Verdict same_state(const NamedTensors& actual, const NamedTensors& expected) {
    for (const auto& [name, tensor] : expected) {
        if (const Verdict verdict = same_bits(actual.at(name), tensor); !verdict)
            return {name + ": " + verdict.failure};
    }
    return {};
}

Program of_one_input(const std::function<Tensor(const Tensor&)>& function) {
    return {{{"x", {{2}}}}, [&](const NamedTensors& in) -> NamedTensors { return {{"y", function(in.at("x"))}}; }};
}

Tensor run_on(Program& program, const std::vector<float>& values) {
    return program.run({{"x", floats(values, {2})}}).at("y");
}

}  // namespace

TEST_CASE("a captured step of each reference model has the eager step's bits, in no more memory") {
    const std::string_view name = GENERATE(from_range(benchmarks::reference_models));
    CAPTURE(name);
    benchmarks::Training eager = seeded_training(name);
    benchmarks::Training replayed = seeded_training(name);
    std::vector<double> losses;
    losses.reserve(20);
    reset_peak_memory();
    for (int step = 0; step < 20; ++step) losses.push_back(eager.step().item<double>());
    const std::size_t eager_peak = memory_stats().peak_bytes;

    Program program = replayed.captured();
    reset_peak_memory();
    for (const double loss : losses) {
        CHECK(program.run({{"x", replayed.input}, {"y", replayed.target}}).at("loss").item<double>() == loss);
    }
    CHECK(memory_stats().peak_bytes <= eager_peak);
    CHECK(losses.back() < losses.front());
    CHECK(same_state(replayed.model->state_dict(), eager.model->state_dict()));
    CHECK(same_state(replayed.optimizer.state_dict(), eager.optimizer.state_dict()));
}

TEST_CASE("training has the same bits with one worker and two, and flat memory") {
    const std::string_view name = GENERATE(from_range(benchmarks::reference_models));
    const auto trained = [&](int workers) {
        const DeviceScope scope(Device({.workers = workers}));
        benchmarks::Training training = seeded_training(name);
        MemoryStats settled;
        for (int step = 0; step < 6; ++step) {
            training.step();
            if (step == 2) settled = memory_stats();
        }
        CHECK(memory_stats().live_bytes == settled.live_bytes);
        CHECK(memory_stats().cached_bytes == settled.cached_bytes);
        return training.model->state_dict();
    };
    CHECK(same_state(trained(2), trained(1)));
}

TEST_CASE("schedules, dropout and batch statistics advance in a program as they do eagerly") {
    const bool schedules_inside = GENERATE(true, false);
    const DeviceScope scope(Device({.isolated = GENERATE(false, true)}));
    const auto trained = [&](bool captures) {
        manual_seed(4);
        nn::Sequential model(nn::Linear(5, 8), nn::BatchNorm1d(8), nn::Dropout(0.5), nn::Linear(8, 1));
        optim::AdamW optimizer(model.parameters(), {.lr = 0.1});
        optim::Schedule schedule(optimizer, optim::one_cycle(10));
        const auto step = [&](const NamedTensors& in) -> NamedTensors {
            optimizer.zero_grad();
            Tape tape;
            tape.backward(mse_loss(model(in.at("x")), randn({6, 1})));
            optim::clip_grad_norm(model.parameters(), 0.5);
            optimizer.step();
            if (schedules_inside) schedule.step();
            return {};
        };
        std::optional<Program> program;
        if (captures) program.emplace(Streams{{"x", {{6, 5}}}}, step);
        for (int i = 0; i < 10; ++i) {
            const NamedTensors inputs{{"x", randn({6, 5})}};
            captures ? program->run(inputs) : step(inputs);
            if (!schedules_inside) schedule.step();
        }
        NamedTensors state = model.state_dict();
        state["gradient"] = model.parameters()[0].grad();
        return state;
    };
    CHECK(same_state(trained(true), trained(false)));
}

TEST_CASE("every registered op replays with its first and second derivatives") {
    for (const RegisteredOp& op : registered_ops()) {
        for (const Sample& sample : op.samples()) {
            CAPTURE(op.name);
            Streams streams;
            NamedTensors inputs;
            for (const Tensor& x : sample.inputs) {
                const std::string name = std::to_string(inputs.size());
                streams[name] = benchmarks::stream_for(inputs[name] = x);
            }
            const auto function = [&](const NamedTensors& in) {
                Tensors arguments;
                for (std::size_t i = 0; i < in.size(); ++i) {
                    Tensor x = in.at(std::to_string(i)).detach();
                    arguments.push_back(x.set_requires_grad(is_floating(x.dtype())));
                }
                Tape tape;
                NamedTensors results;
                {
                    Tape inner;
                    const Tensor y = results["y"] = sample.function(arguments);
                    if (inner.recorded(y)) inner.backward(y, y + 1);
                }
                Tensor squares = zeros({});
                for (const Tensor& x : arguments) {
                    if (x.grad().defined()) squares = squares + sum(x.grad() * x.grad());
                }
                if (tape.recorded(squares)) tape.backward(squares);
                for (const Tensor& x : arguments) {
                    if (x.grad().defined()) results["d" + std::to_string(results.size())] = x.grad();
                }
                return results;
            };
            Program program(streams, function);
            program.run(inputs);
            manual_seed(1);
            const NamedTensors replayed = program.run(inputs);
            manual_seed(1);
            CHECK(same_state(replayed, function(inputs)));
        }
    }
}

TEST_CASE("a run allocates nothing, and leaves earlier outputs alone") {
    Program program = of_one_input([](const Tensor& x) { return relu(x * 2 + 1) * x; });
    const Tensor first = run_on(program, {1, 2});
    CHECK(has_values(run_on(program, {3, 4}), {21, 36}));
    CHECK(has_values(first, {3, 10}));
    const NamedTensors inputs{{"x", ones({2})}};
    reset_peak_memory();
    program.run(inputs);
    CHECK(memory_stats().peak_bytes == memory_stats().live_bytes);
    CHECK(has_values(program.run({{"x", strided_copy(floats({5, 6}, {2}))}}).at("y"), {55, 78}));
}

TEST_CASE("constants start afresh in each run, and captured tensors carry on") {
    Tensor total = zeros({2});
    Program program = of_one_input([&](const Tensor& x) {
        Tensor constant = floats({10, 20}, {2});
        constant += x;
        total += constant;
        return slice(x, 0, 1, 2);
    });
    CHECK(has_values(total, {0, 0}));
    run_on(program, {1, 2});
    CHECK(has_values(run_on(program, {3, 4}), {4}));
    CHECK(has_values(total, {24, 46}));
}

TEST_CASE("inputs that do not match the streams are all named") {
    Program program({{"image", {{2, 3}}}, {"label", {{2}, DType::Int64}}},
                    [](const NamedTensors& in) { return in; });
    CHECK_FAILS(program.run({{"image", ones({3, 3})}, {"lable", arange(2)}}), "Program",
                "'image' is float32 (3, 3)", "expected float32 (2, 3)", "'label' is missing", "'lable' is extra");
    CHECK_FAILS(program.run({{"image", ones({2, 3})}, {"label", ones({2})}}), "'label' is float32", "int64");
}

TEST_CASE("what a replay could not repeat is an error") {
    CHECK_FAILS(of_one_input([](const Tensor& x) { return x * sum(x).item<double>(); }), "Program",
                "read during the trace");
    CHECK_FAILS(of_one_input([](const Tensor& x) { return x * x.to_vector<double>()[0]; }),
                "read during the trace");
    Tensor state = ones({2});
    CHECK_FAILS(of_one_input([&](const Tensor& x) { return x * state[0].item<double>(); }),
                "read during the trace");
    CHECK_FAILS(of_one_input([&](const Tensor& x) { return state = state + x; }), "add", "outlives", "copy_from()");
}
