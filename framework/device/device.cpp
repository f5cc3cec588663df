#include "tilegrad/framework/device/device.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "tilegrad/framework/device/affinity.hpp"
#include "tilegrad/framework/device/cpu_quota.hpp"
#include "tilegrad/framework/device/residency.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/primitives/backend.hpp"

namespace tilegrad {
namespace {

constexpr int most_tiles = 1 << 20;
constexpr int most_workers = 1024;
/// With several tiles each, a worker that is held up can leave some to the others.
constexpr int tiles_per_worker = 16;

int machine_workers() {
    static const int count = [] {
        // Job schedulers and other numeric libraries all go by this variable.
        const char* asked = std::getenv("OMP_NUM_THREADS");
        if (const long number = asked == nullptr ? 0 : std::strtol(asked, nullptr, 10); number > 0) {
            return static_cast<int>(std::min<long>(number, most_workers));
        }
        const int quota = detail::cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup").value_or(most_workers);
        return std::clamp(std::min(detail::usable_cores(), quota), 1, most_workers);
    }();
    return count;
}

/// Half a core's level 2 cache, which leaves room for the next block's lines.
std::size_t machine_tile_memory() {
    long cache_bytes = 0;
#if defined(_SC_LEVEL2_CACHE_SIZE)
    cache_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    return std::clamp(cache_bytes / 2, 256L << 10, 1L << 20);
}

std::string_view environment(const char* variable, std::string_view fallback) {
    const char* value = std::getenv(variable);
    return value == nullptr || *value == 0 ? fallback : value;
}

Device default_device() {
    constexpr std::string_view names[] = {"off", "tf32", "float16", "bfloat16"};
    const std::string_view asked = environment("TILEGRAD_TENSOR_CORES", names[0]);
    const auto* cores = std::ranges::find(names, asked);
    detail::require(cores != std::end(names), "TILEGRAD_TENSOR_CORES",
                    "it is '{}'; expected off, tf32, float16 or bfloat16", asked);
    Device device = Device::named(environment("TILEGRAD_DEVICE", "cpu"), {static_cast<TensorCores>(cores - names)});
    auto unread = detail::GpuUse::DefaultUnread;
    detail::gpu_use.compare_exchange_strong(unread, detail::GpuUse::None);
    return device;
}

}  // namespace

Device::Device(DeviceOptions options) : options_(options) {
    detail::require(options.tiles >= 0 && options.tiles <= most_tiles, "Device",
                    "got {} tiles; expected 1 to {}, or 0 for this machine's choice", options.tiles, most_tiles);
    detail::require(options.workers >= 0 && options.workers <= most_workers, "Device",
                    "got {} workers; expected 1 to {}, or 0 for this machine's choice", options.workers,
                    most_workers);
    if (options_.workers == 0) options_.workers = machine_workers();
    if (options_.tiles == 0) options_.tiles = tiles_per_worker * options_.workers;
    if (options_.tile_memory == 0) options_.tile_memory = machine_tile_memory();
}

Device Device::gpu(const GpuOptions& options) { return named("gpu", options); }

Device Device::named(std::string_view name, const GpuOptions& options) {
    return name == "cpu" ? Device() : Device({}, detail::gpu_backend(name, options));
}

std::string_view Device::name() const {
    return backend_ == nullptr || backend_->gpu_name().empty() ? "cpu" : backend_->gpu_name();
}

void Device::wait() const {
    if (backend_ != nullptr) backend_->wait();
}

const Device& current_device() {
    if (detail::scoped_device != nullptr) return *detail::scoped_device;
    static const Device device = default_device();
    return device;
}

DeviceScope::DeviceScope(const Device& device)
    : device_(device), earlier_(std::exchange(detail::scoped_device, &device_)) {}

DeviceScope::~DeviceScope() { detail::scoped_device = earlier_; }

}  // namespace tilegrad
