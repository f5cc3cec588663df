// Times the calls that `read_workloads` lists. Benchmarks are named
// WORKLOAD/LAYOUT/PASS. The passes are `forward`, `both` (forward and backward), and for each a `copy` that reads
// and writes as many bytes, on the same threads.
#include <benchmark/benchmark.h>

#include <cstring>
#include <iostream>

#include "tilegrad/framework/device/launch.hpp"
#include "workload_files.hpp"

using namespace benchmarks;

namespace {

struct Workload {
    Op op;
    tg::Shape shape;
    tg::Layout layout;

    tg::Tensor input() const { return tg::rand(shape).to(layout); }
};

void forward(benchmark::State& state, const Workload& workload) {
    const tg::Tensor x = workload.input();
    workload.op(x);
    for (auto _ : state) benchmark::DoNotOptimize(workload.op(x));
}

void both(benchmark::State& state, const Workload& workload) {
    const tg::Tensor x = workload.input().set_requires_grad();
    const tg::Tensor dy = tg::rand(workload.op(x).shape()).to(workload.layout);
    const auto step = [&] {
        tg::Tape tape;
        return tape.gradient(workload.op(x), {x}, dy);
    };
    step();
    for (auto _ : state) benchmark::DoNotOptimize(step());
}

/// A pass reads its input and writes its output; a copy of their mean size moves as many bytes.
void copy(benchmark::State& state, const Workload& workload, int passes) {
    const tg::Tensor x = tg::zeros(workload.shape);
    const std::int64_t count = (x.numel() + workload.op(x).numel()) * passes / 2;
    const tg::Tensor source = tg::ones({count});
    const tg::Tensor target = tg::zeros({count});
    const tg::Work work{
        .name = "memcpy", .space = {{count, 1024}}, .operands = {tg::reads(source), tg::writes(target)}};
    for (auto _ : state) {
        tg::launch(work, [](const tg::Block& block) {
            std::memcpy(block.views[1].bytes, block.views[0].bytes, block.ranges[0].size() * sizeof(float));
        });
    }
}

void add_benchmarks(const Json& entry) {
    const auto add = [&](const std::string& variant, auto&&... call) {
        const std::string name = entry.at("name").get<std::string>() + "/" + variant;
        benchmark::RegisterBenchmark(name.c_str(), call...)->UseRealTime()->Unit(benchmark::kMicrosecond);
    };
    Workload workload{op_of(entry.at("op"), entry.at("args")), list<std::int64_t>(entry, "shape")};
    for (const tg::Layout layout : {tg::Layout::ChannelsFirst, tg::Layout::ChannelsLast}) {
        workload.layout = layout;
        add(std::string(to_string(layout)) + "/forward", forward, workload);
        add(std::string(to_string(layout)) + "/both", both, workload);
    }
    add("copy/forward", copy, workload, 1);
    add("copy/both", copy, workload, 2);
}

}  // namespace

int main(int argc, char** argv) try {
    benchmark::Initialize(&argc, argv);
    if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
    for (const Json& entry : read_workloads()) add_benchmarks(entry);
    benchmark::RunSpecifiedBenchmarks();
    benchmark::Shutdown();
} catch (const std::exception& error) {
    std::cerr << "ops_bench: " << error.what() << '\n';
    return 1;
}
