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

protected:
    ~Backend() = default;
};

/// The back end of every device that names no other. It is defined in backends/cpu/.
extern const Backend& cpu_backend;

}  // namespace tilegrad::detail
