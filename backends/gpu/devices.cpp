// Finding a GPU by its name.
#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <map>
#include <optional>

#include "tilegrad/backends/gpu/backend.hpp"
#include "tilegrad/framework/fail.hpp"

namespace tilegrad::detail {
namespace gpu {
namespace {

/// The devices of one driver.
struct Family {
    Family(std::string_view driver, std::vector<FoundDevice> (*find)()) : name(driver) {
        try {
            devices = find();
        } catch (const DriverError& error) {
            absence = error.what();
        }
    }

    std::string device_name(std::size_t number) const {
        return fmt::format("{}:{} ({})", name, number, devices[number].model);
    }
    std::string listing() const {
        std::string text = devices.empty() ? fmt::format("\n  {}: none ({})", name, absence) : "";
        for (std::size_t number = 0; number < devices.size(); ++number) text += "\n  " + device_name(number);
        return text;
    }

    std::string_view name;
    std::vector<FoundDevice> devices;
    std::string absence = "its driver lists no device";
};

// What follows is never destroyed: a static tensor may be freed later than any other static.

const Family& cuda_family() {
    static const auto* const family = new Family("cuda", find_cuda_devices);
    return *family;
}

const Family& opencl_family() {
    static const auto* const family = new Family("opencl", find_opencl_devices);
    return *family;
}

struct OpenedGpu {
    OpenedGpu(const std::string& name, std::unique_ptr<Driver> driver) : gpu(name, std::move(driver)) {}

    Gpu gpu;
    std::map<TensorCores, GpuBackend> backends;
};

std::map<std::string, OpenedGpu>& opened_gpus() {
    static auto* const opened = new std::map<std::string, OpenedGpu>;
    return *opened;
}

[[noreturn]] void fail_to_find(std::string_view reason) {
    fail("Device", "{}. This machine has:\n  cpu{}{}", reason, cuda_family().listing(), opencl_family().listing());
}

std::optional<std::size_t> whole_number(std::string_view text) {
    std::size_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

/// The number of this process among those that its launcher has started on this machine.
std::size_t local_rank() {
    for (const char* variable :
         {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "MV2_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"}) {
        if (const char* value = std::getenv(variable)) return whole_number(value).value_or(0);
    }
    return 0;
}

std::pair<const Family*, std::size_t> find_device(std::string_view name) {
    const std::string_view driver = name.substr(0, name.find(':'));
    const bool is_numbered = driver != name;
    const std::optional<std::size_t> number = is_numbered ? whole_number(name.substr(driver.size() + 1)) : 0;
    if (!number || (name != "gpu" && driver != "cuda" && driver != "opencl")) {
        fail_to_find(fmt::format(
            "the name '{}' is unknown; expected cpu, gpu, cuda, opencl, or one with a number, as in cuda:1", name));
    }
    const bool is_cuda = driver == "cuda" || (driver == "gpu" && !cuda_family().devices.empty());
    const Family& family = is_cuda ? cuda_family() : opencl_family();
    const auto gpus = static_cast<std::size_t>(std::ranges::count(family.devices, true, &FoundDevice::is_gpu));
    if (driver == "gpu" ? gpus == 0 : *number >= family.devices.size())
        fail_to_find(fmt::format("there is no device '{}'", name));
    return {&family, is_numbered ? *number : local_rank() % (gpus > 0 ? gpus : family.devices.size())};
}

}  // namespace
}  // namespace gpu

const Backend& gpu_backend(std::string_view name, const GpuOptions& options) {
    const std::scoped_lock lock(gpu_mutex());
    const auto [family, number] = gpu::find_device(name);
    const std::string full_name = family->device_name(number);
    auto& opened = gpu::opened_gpus();
    try {
        if (!opened.contains(full_name)) opened.try_emplace(full_name, full_name, family->devices[number].open());
    } catch (const gpu::DriverError& error) {
        fail("Device", "{} does not open: {}", full_name, error.what());
    }
    gpu::OpenedGpu& own = opened.at(full_name);
    return own.backends.try_emplace(options.tensor_cores, own.gpu, options.tensor_cores).first->second;
}

void release_cached_gpu_memory() {
    const std::scoped_lock lock(gpu_mutex());
    for (auto& [name, opened] : gpu::opened_gpus()) opened.gpu.release_cached_memory();
}

}  // namespace tilegrad::detail
