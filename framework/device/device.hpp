#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace tilegrad {

namespace detail {
class Backend;
}  // namespace detail

/// Options for a CPU device, which splits each kernel into blocks and distributes them over tiles. If `tiles`,
/// `tile_memory` or `workers` is 0, a value is chosen for this machine.
struct DeviceOptions {
    int tiles = 0;  ///< The number of tiles. Defaults to 16 per worker.
    /// The most bytes that one block may access. Defaults to half the L2 cache, kept between 256 KiB and 1 MiB.
    std::size_t tile_memory = 0;
    int workers = 0;        ///< The number of threads. Defaults to `OMP_NUM_THREADS`, or else the usable cores.
    bool isolated = false;  ///< If true, kernels work on copies in their tile's memory, as on an IPU.
    /// The memory limit for all tensors together, in bytes, or 0 for no limit. A `Program` fits its weights, state
    /// and intermediate results into it.
    std::size_t memory = 0;

    friend bool operator==(const DeviceOptions&, const DeviceOptions&) = default;
};

/// Options that simulate a Mk2 IPU on the CPU: 1,472 isolated tiles of 624 KiB.
inline constexpr DeviceOptions ipu_mk2{.tiles = 1472, .tile_memory = std::size_t{624} * 1024, .isolated = true};
/// `ipu_mk2` with that IPU's memory limit: all tensors must fit into the 900 MB that its tiles have together.
inline constexpr DeviceOptions ipu_mk2_900mb{.tiles = ipu_mk2.tiles,
                                             .tile_memory = ipu_mk2.tile_memory,
                                             .isolated = true,
                                             .memory = ipu_mk2.tiles * ipu_mk2.tile_memory};

/// The format that a CUDA device may round the inputs of float32 matrix products and convolutions to, in order to
/// use its tensor cores. Accumulation stays in float32.
enum class TensorCores { Off, TF32, Float16, BFloat16 };

/// Options for a GPU device.
struct GpuOptions {
    TensorCores tensor_cores = TensorCores::Off;  ///< Only the CUDA driver uses this option.
};

/// Where ops run: the CPU's tiles and worker threads, or a GPU. Unlike in PyTorch, tensors do not belong to a
/// device. Ops run on the current device, which a `DeviceScope` selects.
///
/// Results are bit-identical for any number of tiles and workers. On a GPU they are bit-identical from run to run.
class Device {
public:
    /// Makes a CPU device.
    explicit Device(DeviceOptions options = {});
    /// The first CUDA device, or else the first OpenCL GPU. MPI ranks on the same machine are spread over its GPUs.
    static Device gpu(const GpuOptions& options = {});
    /// The device called "cpu", "gpu", "cuda" or "opencl". The last two accept an index, as in "cuda:1". "opencl"
    /// accepts any OpenCL device, and prefers GPUs.
    static Device named(std::string_view name, const GpuOptions& options = {});

    /// The options, with the defaults filled in. For a GPU, they apply to the kernels that fall back to the CPU.
    const DeviceOptions& options() const { return options_; }
    /// Whether the device runs its work through CUDA or OpenCL.
    bool is_gpu() const { return name() != "cpu"; }
    /// "cpu", or the driver, number and model, as in "cuda:0 (NVIDIA H100)".
    std::string_view name() const;
    /// Waits until the queued work is done, and throws any error that it caused. Reading a tensor waits
    /// automatically, so you need this only for timing.
    void wait() const;

    /// @cond
    /// A device whose calls go to `backend`, which must outlive it, as far as that supports them.
    Device(DeviceOptions options, const detail::Backend& backend) : Device(options) { backend_ = &backend; }
    /// Null for a plain CPU device.
    const detail::Backend* backend() const { return backend_; }
    /// @endcond

private:
    DeviceOptions options_;
    const detail::Backend* backend_ = nullptr;
};

/// The device that this thread's ops run on. Outside any `DeviceScope`, it is the device named by the environment
/// variable `TILEGRAD_DEVICE`, or else the CPU. `TILEGRAD_TENSOR_CORES` (tf32, float16 or bfloat16) sets that
/// default device's `TensorCores`.
const Device& current_device();

/// Counts of the tensor copies between the host and GPUs.
struct Transfers {
    std::int64_t uploads = 0;           ///< The number of copies to a GPU.
    std::int64_t uploaded_bytes = 0;    ///< The total size of the uploads.
    std::int64_t downloads = 0;         ///< The number of copies to the host. Each waits for the GPU.
    std::int64_t downloaded_bytes = 0;  ///< The total size of the downloads.

    friend bool operator==(const Transfers&, const Transfers&) = default;
};

/// Makes `device` this thread's current device until the end of the scope.
class DeviceScope {
public:
    [[nodiscard]] explicit DeviceScope(const Device& device);
    DeviceScope(const DeviceScope&) = delete;
    DeviceScope& operator=(const DeviceScope&) = delete;
    ~DeviceScope();

private:
    Device device_;
    const Device* earlier_;
};

namespace detail {

/// All the transfers that this thread has caused.
inline constinit thread_local Transfers thread_transfers;

/// The device of this thread's innermost DeviceScope, if there is one.
inline constinit thread_local const Device* scoped_device = nullptr;

}  // namespace detail
}  // namespace tilegrad
