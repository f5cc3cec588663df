#pragma once

#include "tilegrad/framework/primitives/call.hpp"

namespace tilegrad::detail {

/// What runs the calls of a device.
class Backend {
public:
    /// Whether it can run `call`, whose outputs may not have been made yet. If not, the CPU back end is asked.
    virtual bool supports(const Call& call) const = 0;
    /// Runs `call`, perhaps by submitting simpler ones. While `is_recording()`, its kernels go to `record_launch`.
    virtual void run(const Call& call) const = 0;
    /// Whether `run` needs no plan for `call`, and does no more than call a kernel on this thread.
    virtual bool is_small(const Call& /*call*/) const { return false; }
    /// The GPU that it runs on, as in "cuda:0 (NVIDIA H100)". Empty for one that works in the host's memory.
    virtual std::string_view gpu_name() const { return {}; }
    /// Returns once all that it has queued is done.
    virtual void wait() const {}

protected:
    ~Backend() = default;
};

/// The back end of every device that names no other. It is defined in backends/cpu/.
extern const Backend& cpu_backend;

// These are defined in backends/gpu/.

/// The back end of the GPU with that name, as `Device::named` takes it. It is never destroyed.
const Backend& gpu_backend(std::string_view name, const GpuOptions& options);
void release_cached_gpu_memory();

}  // namespace tilegrad::detail
