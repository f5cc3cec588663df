// The most float32 arithmetic that the workers can do: multiply-adds on registers, with the kernels' vectors.
#include <benchmark/benchmark.h>

#include <future>
#include <string>
#include <vector>

#include "tilegrad/framework/device/device.hpp"
#include "tilegrad/framework/simd/level.hpp"

namespace tg = tilegrad;

namespace {

using Floats4 [[gnu::vector_size(16)]] = float;
using Floats8 [[gnu::vector_size(32)]] = float;
using Floats16 [[gnu::vector_size(64)]] = float;

/// Returns the number of operations done.
template <class Vector>
[[gnu::always_inline]] inline double multiply_add() {
    // Enough independent sums to hide the latency, and few enough to stay in registers.
    constexpr int chains = 12;
    constexpr int steps = 4000000;
    const volatile float hidden = 0.5F;
    const Vector factor = Vector{} + hidden;
    Vector sums[chains];
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = Vector{} + hidden;
    for (int step = 0; step < steps; ++step) {
#pragma GCC unroll 12
        for (Vector& sum : sums) sum = sum * factor + factor;
    }
    Vector total{};
#pragma GCC unroll 12
    for (const Vector& sum : sums) total += sum;
    benchmark::DoNotOptimize(total);
    return 2.0 * sizeof(Vector) / sizeof(float) * chains * steps;
}

#if defined(__x86_64__)
[[gnu::target("avx2,fma")]] double with_avx2() { return multiply_add<Floats8>(); }
[[gnu::target("avx512f")]] double with_avx512() { return multiply_add<Floats16>(); }
#endif

double with_level_in_use() {
#if defined(__x86_64__)
    if (tg::simd_level() == tg::SimdLevel::Avx512) return with_avx512();
    if (tg::simd_level() == tg::SimdLevel::Avx2) return with_avx2();
#endif
    return multiply_add<Floats4>();
}

void peak(benchmark::State& state) {
    const int workers = tg::current_device().options().workers;
    double operations = 0;
    for ([[maybe_unused]] auto iteration : state) {
        std::vector<std::future<double>> others(workers - 1);
        for (auto& other : others) other = std::async(std::launch::async, with_level_in_use);
        operations += with_level_in_use();
        for (auto& other : others) operations += other.get();
    }
    state.counters["workers"] = workers;
    state.counters["flops"] = benchmark::Counter(operations, benchmark::Counter::kIsRate);
    state.SetLabel(std::string(to_string(tg::simd_level())));
}

BENCHMARK(peak)->UseRealTime();

}  // namespace

BENCHMARK_MAIN();
