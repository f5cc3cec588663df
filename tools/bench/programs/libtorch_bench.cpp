// The small cases of benchmarks/models_bench.cpp with libtorch, under the same names.
#include <benchmark/benchmark.h>
#include <torch/torch.h>

namespace {

void mlp(benchmark::State& state) {
    torch::nn::Sequential model(torch::nn::Linear(16, 64), torch::nn::Tanh(), torch::nn::Linear(64, 64),
                                torch::nn::Tanh(), torch::nn::Linear(64, 1));
    torch::optim::Adam optimizer(model->parameters());
    const torch::Tensor x = torch::randn({32, 16});
    const torch::Tensor y = torch::randn({32, 1});
    const auto step = [&] {
        torch::mse_loss(model->forward(x), y).backward();
        optimizer.step();
        optimizer.zero_grad();
    };
    step();
    for ([[maybe_unused]] auto iteration : state) step();
}

void chain(benchmark::State& state) {
    const torch::Tensor x = torch::full({4}, 0.5).requires_grad_();
    const torch::Tensor scale = torch::full({4}, 0.999).requires_grad_();
    const torch::Tensor shift = torch::full({4}, 0.001).requires_grad_();
    const auto step = [&] {
        torch::Tensor y = x;
        for (int i = 0; i < 500; ++i) y = y * scale + shift;
        y.sum().backward();
    };
    step();
    state.counters["gradient"] = scale.grad()[0].item<double>();
    for ([[maybe_unused]] auto iteration : state) step();
}

BENCHMARK(mlp)->Name("step/mlp")->UseRealTime();
BENCHMARK(chain)->UseRealTime();

}  // namespace

BENCHMARK_MAIN();
