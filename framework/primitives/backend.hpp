#pragma once

#include "tilegrad/framework/primitives/call.hpp"

namespace tilegrad::detail {

/// The interface that runs a device's calls.
class Backend {
public:
    /// Whether it can run `call`, whose outputs may not have been made yet. If not, the CPU back end is asked.
    virtual bool supports(const Call& call) const = 0;
    /// Runs `call`, perhaps by submitting simpler ones. While `is_recording()`, its kernels go to `record_launch`.
    virtual void run(const Call& call) const = 0;
    /// Whether `run` would call a kernel for `call` directly on this thread, without planning blocks.
    virtual bool is_small(const Call& /*call*/) const { return false; }
    /// The name of its GPU, as in "cuda:0 (NVIDIA H100)". Empty for a back end that works in host memory.
    virtual std::string_view gpu_name() const { return {}; }
    /// Returns once all that it has queued is done.
    virtual void wait() const {}

protected:
    ~Backend() = default;
};

/// The default back end. It is defined in backends/cpu/.
extern const Backend& cpu_backend;

// These are defined in backends/gpu/.

/// The back end of the GPU with that name, as `Device::named` takes it. It is never destroyed.
const Backend& gpu_backend(std::string_view name, const GpuOptions& options);
void release_cached_gpu_memory();

}  // namespace tilegrad::detail
