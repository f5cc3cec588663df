// Holds a GPU against the CPU, and times it. It needs no file beside it, so it can be copied to any machine.
#include <fmt/format.h>

#include <iostream>

#include "common/flags.hpp"
#include "gpu/cases.hpp"
#include "gpu/stand_in.hpp"
#include "gpu/timings.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

struct Options {
    std::string device = "gpu";
    std::string only;
    std::int64_t shard = 0;
    std::int64_t shards = 1;
    std::string size = "large";
    bool once = false;
};

GpuCases all_cases(const std::string& size) {
    if (size != "small" && size != "medium" && size != "large")
        throw Error("--size is '" + size + "'; expected small, medium or large");
    GpuCases cases = kernel_cases(false);
    const auto add = [&](const GpuCases& more) { cases.insert(cases.end(), more.begin(), more.end()); };
    if (size == "small") return cases;
    add(training_cases());
    if (size == "large") add(kernel_cases(true));
    for (const DType dtype : {DType::Float32, DType::Float64, DType::Float16, DType::BFloat16}) {
        add(registry_cases(dtype, Layout::ChannelsFirst, 8000));
        add(registry_cases(dtype, Layout::ChannelsLast, 3000));
    }
    return cases;
}

void check(const Device& device, const Options& options) {
    int tried = 0;
    int failed = 0;
    for (std::int64_t turn = 0; const GpuCase& own : all_cases(options.size)) {
        if (own.name.find(options.only) == std::string::npos || turn++ % options.shards != options.shard) continue;
        ++tried;
        const std::string fault = fault_on(device, own, !options.once);
        if (!fault.empty()) std::cout << "FAILED " << own.name << ": " << fault << '\n' << std::flush;
        failed += fault.empty() ? 0 : 1;
    }
    const std::string verdict =
        fmt::format("{} of {} cases agree with the CPU on {}", tried - failed, tried, device.name());
    if (failed > 0 || tried == 0) throw Error(verdict);
    std::cout << verdict << '\n';
}

}  // namespace

int main(int argc, char** argv) {
    Options options;
    bool times = false;
    bool profiles = false;
    bool uses_tf32 = false;
    bool tries_nvrtc = false;
    examples::Flags flags(
        "Checks every op on a GPU against the CPU, or times the benchmark's ops and models there.");
    flags.add("--device", options.device, "gpu, cuda, opencl, or one with a number, as in cuda:1")
        .add("--only", options.only, "Only what has this text in its name")
        .add("--size", options.size,
             "small: each kernel. medium: the registry and training too. large: long work too")
        .add("--shard", options.shard, "Which share of the cases this process checks", 0)
        .add("--shards", options.shards, "The number of those shares")
        .add("--once", options.once, "Do not run each case again to compare the bits, as under a slow debugger")
        .add("--nvrtc", tries_nvrtc, "Check on OpenCL as if on CUDA, and compile each kernel for sm_80 and sm_90")
        .add("--time", times, "Print times as lines of JSON, for time_pytorch")
        .add("--profile", profiles, "Print a profile of each timed job")
        .add("--tf32", uses_tf32, "Time with TF32 tensor cores");
    return flags.run(argc, argv, [&] {
        if (tries_nvrtc) {
            StandIn& stand_in = StandIn::make();
            stand_in.driver.capabilities = {80, 90};
            return check(stand_in.device, options);
        }
        if (!times && !profiles) return check(Device::named(options.device), options);
        const DeviceScope scope(Device::named(options.device, {uses_tf32 ? TensorCores::TF32 : TensorCores::Off}));
        print_timings(options.only, uses_tf32, profiles);
    });
}
