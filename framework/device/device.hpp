#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace tilegrad {

namespace detail {
class Backend;
}  // namespace detail

/// The shape of a device. A zero stands for what suits this machine.
struct DeviceOptions {
    int tiles = 0;                ///< The places that blocks of work are dealt to.
    std::size_t tile_memory = 0;  ///< The bytes that one block may touch.
    int workers = 0;              ///< The threads that run the tiles.
    bool isolated = false;        ///< Kernels see only copies in their own tile's memory.
    /// The bytes for all tensors together. A `Program` fits its weights, state and intermediate results into them.
    /// Zero sets no limit.
    std::size_t memory = 0;

    friend bool operator==(const DeviceOptions&, const DeviceOptions&) = default;
};

/// An isolated device shaped like a Mk2 IPU: 1,472 tiles of 624 KiB. It runs on the CPU.
inline constexpr DeviceOptions ipu_mk2{.tiles = 1472, .tile_memory = std::size_t{624} * 1024, .isolated = true};
/// The same, with a Mk2's limit: all tensors must fit into the 900 MB that its tiles have together.
inline constexpr DeviceOptions ipu_mk2_900mb{.tiles = ipu_mk2.tiles,
                                             .tile_memory = ipu_mk2.tile_memory,
                                             .isolated = true,
                                             .memory = ipu_mk2.tiles * ipu_mk2.tile_memory};

/// What a CUDA device may round the factors of float32 products and convolutions to, to use its tensor cores. Sums
/// stay float32.
enum class TensorCores { Off, TF32, Float16, BFloat16 };

/// How a GPU computes.
struct GpuOptions {
    TensorCores tensor_cores = TensorCores::Off;  ///< Other drivers than CUDA's never round.
};

/// A set of tiles and the workers that run them, or a GPU. Tensors belong to no device; ops run on the current one.
///
/// Results have the same bits for any number of tiles and workers, and on a GPU in every run.
class Device {
public:
    /// The CPU.
    explicit Device(DeviceOptions options = {});
    /// The first CUDA device, or else the first GPU that OpenCL has. Each MPI rank of a machine takes another.
    static Device gpu(const GpuOptions& options = {});
    /// "cpu", "gpu", "cuda" or "opencl". The last two may end in a number, as in "cuda:1". "opencl" takes any
    /// OpenCL device, GPUs first.
    static Device named(std::string_view name, const GpuOptions& options = {});

    /// The options, with the machine's choice in place of each zero. A GPU has those of the host's kernels.
    const DeviceOptions& options() const { return options_; }
    /// Whether its work goes through a GPU driver.
    bool is_gpu() const { return name() != "cpu"; }
    /// "cpu", or the driver, number and model, as in "cuda:0 (NVIDIA H100)".
    std::string_view name() const;
    /// Returns once the queued work is done, and throws the error that it has met, if any. Reading a tensor waits
    /// by itself, so this is for timing.
    void wait() const;

    /// @cond
    /// A device whose calls go to `backend`, which must outlive it, as far as that supports them.
    Device(DeviceOptions options, const detail::Backend& backend) : Device(options) { backend_ = &backend; }
    /// Null for the CPU's alone.
    const detail::Backend* backend() const { return backend_; }
    /// @endcond

private:
    DeviceOptions options_;
    const detail::Backend* backend_ = nullptr;
};

/// The device that this thread's ops run on. Outside any scope, it is the one that `TILEGRAD_DEVICE` names, with
/// the tensor cores of `TILEGRAD_TENSOR_CORES` (tf32, float16 or bfloat16), or else the CPU.
const Device& current_device();

/// The copies of tensors between the host and GPUs.
struct Transfers {
    std::int64_t uploads = 0;           ///< To a GPU.
    std::int64_t uploaded_bytes = 0;    ///< Their sum.
    std::int64_t downloads = 0;         ///< To the host. Each waits for the GPU.
    std::int64_t downloaded_bytes = 0;  ///< Their sum.

    friend bool operator==(const Transfers&, const Transfers&) = default;
};

/// Runs this thread's ops on a device while it lives.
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

/// All that this thread has caused.
inline constinit thread_local Transfers thread_transfers;

/// The device of this thread's innermost DeviceScope, if there is one.
inline constinit thread_local const Device* scoped_device = nullptr;

}  // namespace detail
}  // namespace tilegrad
