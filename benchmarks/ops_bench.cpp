// Times the calls of workloads.json, or of the file that TILEGRAD_WORKLOADS names. Benchmarks are named
// WORKLOAD/LAYOUT/PASS. The passes are `forward`, `both` (forward and backward), and for each a `copy` that reads
// and writes as many bytes, on the same threads.
#include <benchmark/benchmark.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "tilegrad/framework/device/launch.hpp"
#include "tilegrad/tilegrad.hpp"

namespace tg = tilegrad;
using Json = nlohmann::json;

namespace {

using Op = std::function<tg::Tensor(const tg::Tensor&)>;

/// An argument that may be a number, a list or missing.
template <class T>
tg::SmallVector<T> list(const Json& args, const char* name) {
    tg::SmallVector<T> values;
    for (const Json& value : args.value(name, Json::array())) values.push_back(value.get<T>());
    return values;
}

Op interpolation(const Json& args) {
    using enum tg::Interpolation;
    const std::map<std::string, tg::Interpolation> modes = {{"nearest", Nearest},  {"nearest-exact", NearestExact},
                                                            {"linear", Linear},    {"bilinear", Linear},
                                                            {"trilinear", Linear}, {"bicubic", Cubic},
                                                            {"lanczos", Lanczos},  {"area", Area}};
    const tg::InterpolateOptions options{.size = list<std::int64_t>(args, "size"),
                                         .scale_factor = list<double>(args, "scale_factor"),
                                         .mode = modes.at(args.value("mode", "nearest")),
                                         .align_corners = args.value("align_corners", false),
                                         .antialias = args.value("antialias", false)};
    return [=](const tg::Tensor& x) { return tg::interpolate(x, options); };
}

/// Our call for a function of torch.nn.functional and its arguments.
Op op_of(const std::string& function, const Json& args) {
    const auto with = [](auto op, auto options) -> Op {
        return [=](const tg::Tensor& x) { return op(x, options); };
    };
    if (function == "interpolate") return interpolation(args);
    if (function == "pixel_shuffle") return with(tg::pixel_shuffle, args.at("upscale_factor").get<int>());
    if (function == "pixel_unshuffle") return with(tg::pixel_unshuffle, args.at("downscale_factor").get<int>());
    if (function.starts_with("adaptive_avg_pool"))
        return with(tg::adaptive_avg_pool, list<std::int64_t>(args, "output_size"));
    if (function.starts_with("adaptive_max_pool"))
        return with(tg::adaptive_max_pool, list<std::int64_t>(args, "output_size"));

    tg::PoolOptions options{.kernel = list<std::int64_t>(args, "kernel_size"),
                            .stride = list<std::int64_t>(args, "stride"),
                            .padding = list<std::int64_t>(args, "padding"),
                            .dilation = list<std::int64_t>(args, "dilation"),
                            .ceil_mode = args.value("ceil_mode", false)};
    if (function.starts_with("max_pool")) return with(tg::max_pool, options);
    options.count_include_pad = args.value("count_include_pad", true);
    if (function.starts_with("avg_pool")) return with(tg::avg_pool, options);
    throw std::invalid_argument("no benchmark knows the function " + function);
}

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
    const auto add = [&](const std::string& variant, auto... call) {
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
    const char* const chosen = std::getenv("TILEGRAD_WORKLOADS");
    const std::string path = chosen != nullptr ? chosen : TILEGRAD_BENCHMARKS_FOLDER "/workloads.json";
    std::ifstream file(path);
    if (!file) throw std::runtime_error("cannot open " + path);
    for (const Json& entry : Json::parse(file)) add_benchmarks(entry);
    benchmark::RunSpecifiedBenchmarks();
    benchmark::Shutdown();
} catch (const std::exception& error) {
    std::cerr << "ops_bench: " << error.what() << '\n';
    return 1;
}
