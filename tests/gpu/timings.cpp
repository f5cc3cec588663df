#include "gpu/timings.hpp"

#include <algorithm>
#include <array>

#include "networks.hpp"
#include "reference_models.hpp"
#include "workloads.hpp"
#include "workloads_text.hpp"

namespace tilegrad::testing {
namespace {

using benchmarks::Json;
using Run = std::function<void()>;

/// As `seconds_per_call` in tools/bench/time_pytorch.py: the median of five rounds, each of which ends in a wait.
double seconds_per_call(const Run& run, double round_seconds) {
    using Clock = std::chrono::steady_clock;
    const auto mean_of = [&](std::int64_t calls) {
        const auto start = Clock::now();
        for (std::int64_t call = 0; call < calls; ++call) run();
        current_device().wait();
        return std::chrono::duration<double>(Clock::now() - start).count() / static_cast<double>(calls);
    };
    mean_of(5);
    const auto calls = static_cast<std::int64_t>(round_seconds / mean_of(2)) + 1;
    std::array<double, 5> rounds{};
    for (double& round : rounds) round = mean_of(calls);
    std::ranges::sort(rounds);
    return rounds[2];
}

Run both_ways(const Json& workload, Layout layout) {
    const benchmarks::Op op = benchmarks::op_of(workload.at("op"), workload.at("args"));
    const Tensor x = rand(benchmarks::list<std::int64_t>(workload, "shape")).to(layout).set_requires_grad();
    const Tensor dy = rand(op(x).shape()).to(layout);
    return [=] {
        Tape tape;
        tape.gradient(op(x), {x}, dy);
    };
}

Run small_model(std::string_view name, bool captures) {
    const auto training = std::make_shared<benchmarks::Training>(benchmarks::reference_training(name));
    if (!captures) return [training] { training->step(); };
    return [training, program = std::make_shared<Program>(training->captured())] {
        program->run({{"x", training->input}, {"y", training->target}});
    };
}

Run network(const std::string& name, std::int64_t batches, bool captures) {
    Run step = benchmarks::network_job(name, batches).run;
    if (!captures) return step;
    const auto body = [&](const NamedTensors&) {
        step();
        return NamedTensors();
    };
    return [step, program = std::make_shared<Program>(Streams(), body)] { program->run({}); };
}

}  // namespace

void print_timings(const std::string& only, bool uses_tf32, bool profiles) {
    const auto time = [&](const std::string& kind, const std::string& name, const std::string& way, Json details,
                          const std::function<Run()>& make) {
        if ((kind + "/" + name + "/" + way).find(only) == std::string::npos) return;
        const Run run = make();
        details.update({{"kind", kind}, {"name", name}, {"way", way}, {"tf32", uses_tf32}});
        details["device"] = current_device().name();
        details["seconds"] = seconds_per_call(run, kind == "op" ? 0.004 : 0.02);
        std::cout << details << '\n' << std::flush;
        if (!profiles) return;
        const Profiler profiler;
        run();
        std::cout << profiler;
    };
    for (const Json& workload : Json::parse(workloads_text)) {
        for (const Layout layout : {Layout::ChannelsFirst, Layout::ChannelsLast}) {
            time("op", workload.at("name"), std::string(to_string(layout)), workload,
                 [&] { return both_ways(workload, layout); });
        }
    }
    for (const bool captures : {false, true}) {
        const std::string way = captures ? "captured" : "eager";
        for (const std::string_view name : benchmarks::reference_models)
            time("small", std::string(name), way, Json::object(), [&] { return small_model(name, captures); });
        for (const std::int64_t batches : {1, 8}) {
            for (const char* name :
                 {"ResNet-18", "ResNet-50", "MobileNetV2", "ConvNeXt-T", "ViT-Ti", "GPT", "GPT-long"}) {
                time(batches == 1 ? "network" : "eightfold", name, way, Json::object(),
                     [&] { return network(name, batches, captures); });
            }
        }
    }
}

}  // namespace tilegrad::testing
