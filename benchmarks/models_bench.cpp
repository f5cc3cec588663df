// Training steps of the reference models, and the cost of an op on a tiny tensor.
#include <benchmark/benchmark.h>

#include <string>

#include "reference_models.hpp"

namespace tg = tilegrad;

namespace {

void training_step(benchmark::State& state, std::string_view model) {
    benchmarks::Training training = benchmarks::reference_training(model);
    training.step();
    for ([[maybe_unused]] auto iteration : state) training.step();
}

void captured_step(benchmark::State& state, std::string_view model) {
    benchmarks::Training training = benchmarks::reference_training(model);
    tg::Program program = training.captured();
    const tg::NamedTensors inputs{{"x", training.input}, {"y", training.target}};
    program.run(inputs);
    for ([[maybe_unused]] auto iteration : state) program.run(inputs);
}

void chain(benchmark::State& state) {
    const benchmarks::Chain work;
    for ([[maybe_unused]] auto iteration : state) work.step();
}

}  // namespace

int main(int argc, char** argv) {
    benchmark::Initialize(&argc, argv);
    if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
    const auto add = [](const std::string& name, auto... arguments) {
        benchmark::RegisterBenchmark(name.c_str(), arguments...)->UseRealTime()->Unit(benchmark::kMillisecond);
    };
    for (const std::string_view model : benchmarks::reference_models) {
        add("step/" + std::string(model), training_step, model);
        add("captured/" + std::string(model), captured_step, model);
    }
    for (const std::string_view model : benchmarks::varied_models)
        add("step/" + std::string(model), training_step, model);
    add("chain", chain);
    benchmark::RunSpecifiedBenchmarks();
}
