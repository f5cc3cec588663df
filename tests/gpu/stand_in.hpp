// A stand-in for a CUDA device, for machines that have none.
#pragma once

#include <map>

#include "tilegrad/backends/gpu/backend.hpp"

namespace tilegrad::testing {

/// Runs kernels on the first OpenCL device. Like CUDA's driver it has graphs, and a library of products, which is a
/// naive loop on the host. It can be made to fail.
class StandInDriver final : public detail::gpu::Driver {
public:
    using Memory = detail::gpu::Memory;
    using Addresses = std::span<const detail::gpu::Address>;

    bool has_float64() const override { return offers_float64; }
    Memory allocate(std::size_t bytes) override;
    void free(Memory memory) noexcept override;
    void upload(Memory target, const void* source, std::size_t bytes) override;
    void download(void* target, Memory source, std::size_t bytes) override;
    void wait() override;
    void* compile(const std::string& source, const std::string& name) override;
    void launch(void* kernel, std::int64_t groups, int group_size, Addresses addresses,
                std::span<const std::int64_t> values) override;
    double time(const std::function<void()>& work) override { return real_->time(work); }
    bool has_library() const override { return true; }
    const detail::gpu::LibraryCall* library_product(const detail::gpu::Gemm& gemm) override;
    std::function<void()> capture(const std::function<void()>& work) override;

    bool offers_float64 = true;
    bool is_lost = false;
    std::size_t room = SIZE_MAX;
    /// The compute capabilities that NVRTC must compile each kernel for.
    std::vector<int> capabilities;

    std::map<std::string, int> compiled;  ///< How many variants of each kernel.
    int allocations = 0;
    int waits = 0;
    int library_calls = 0;
    int graph_runs = 0;
    detail::gpu::Gemm last_product{};

private:
    void require_present() const;
    void queue(const std::function<void()>& work);
    void multiply(const detail::gpu::Gemm& gemm, Addresses operands);

    std::unique_ptr<Driver> real_ = detail::gpu::find_opencl_devices().at(0).open();
    std::map<Memory, std::size_t> sizes_;
    std::map<detail::gpu::Gemm, detail::gpu::LibraryCall> products_;
    std::vector<std::function<void()>>* graph_ = nullptr;
};

/// A device on a StandInDriver.
struct StandIn {
    /// Never destroyed, as no GPU is.
    static StandIn& make(bool offers_float64 = true);

    explicit StandIn(std::unique_ptr<StandInDriver> own) : driver(*own), gpu("stand-in", std::move(own)) {}

    StandInDriver& driver;
    detail::gpu::Gpu gpu;
    detail::gpu::GpuBackend backend{gpu, TensorCores::Off};
    Device device{{}, backend};
};

}  // namespace tilegrad::testing
