#pragma once

#include "tilegrad/backends/gpu/runtime/gpu.hpp"

namespace tilegrad::detail::gpu {

/// Runs calls on one GPU.
class GpuBackend final : public Backend {
public:
    GpuBackend(Gpu& gpu, TensorCores tensor_cores) : gpu_(gpu), tensor_cores_(tensor_cores) {}

    bool supports(const Call& call) const override;
    void run(const Call& call) const override;
    std::string_view gpu_name() const override { return gpu_.name(); }
    void wait() const override { gpu_.wait(); }

private:
    Gpu& gpu_;
    TensorCores tensor_cores_;
};

}  // namespace tilegrad::detail::gpu
