// Training steps of the reference models, and the cost of an op on a tiny tensor.
#include <benchmark/benchmark.h>

#include <string>

#include "reference_models.hpp"

namespace tg = tilegrad;

namespace {

void training_step(benchmark::State& state, std::string_view model, int workers) {
    const tg::DeviceScope device(tg::Device({.workers = workers}));
    benchmarks::Training training = benchmarks::reference_training(model);
    training.step();
    for ([[maybe_unused]] auto iteration : state) training.step();
}

/// 1,000 adds and multiplies on 4 elements, forward and backward.
void chain(benchmark::State& state) {
    const tg::Tensor x = tg::rand({4}).set_requires_grad();
    const tg::Tensor scale = tg::full({4}, 0.999).set_requires_grad();
    const tg::Tensor shift = tg::full({4}, 0.001).set_requires_grad();
    for ([[maybe_unused]] auto iteration : state) {
        tg::Tape tape;
        tg::Tensor y = x;
        for (int i = 0; i < 500; ++i) y = y * scale + shift;
        tape.backward(tg::sum(y));
    }
}

}  // namespace

int main(int argc, char** argv) {
    benchmark::Initialize(&argc, argv);
    if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
    const auto add = [](const std::string& name, auto... arguments) {
        benchmark::RegisterBenchmark(name.c_str(), arguments...)->UseRealTime()->Unit(benchmark::kMillisecond);
    };
    for (const std::string_view model : benchmarks::reference_models) {
        add("step/" + std::string(model), training_step, model, 0);
        add("one_worker/" + std::string(model), training_step, model, 1);
    }
    add("chain", chain);
    benchmark::RunSpecifiedBenchmarks();
}
