// What the GPU back end needs of CUDA or OpenCL. Both are loaded at run time, so building needs neither.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "tilegrad/framework/device/device.hpp"
#include "tilegrad/framework/dtype.hpp"

namespace tilegrad::detail::gpu {

/// A driver's failure. Whoever knows the op turns it into an Error.
struct DriverError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// A block of a device's memory, or null.
using Memory = void*;

struct Address {
    Memory memory;
    std::int64_t offset;  ///< In bytes.

    friend bool operator==(const Address&, const Address&) = default;
};

/// c = a b + bias, for a batch of matrices. Steps count elements.
struct Gemm {
    struct Matrix {
        bool is_transposed;  ///< Its columns are contiguous, and not its rows.
        std::int64_t line_step;
        std::int64_t batch_step;
        std::int64_t alignment;  ///< Of its first element, in bytes.

        friend auto operator<=>(const Matrix&, const Matrix&) = default;
    };

    std::int64_t batch, rows, columns, depth;
    Matrix a, b, c;
    std::int64_t bias_alignment;  ///< 0: there is no bias.
    DType factors;
    DType result;
    TensorCores tensor_cores;

    friend auto operator<=>(const Gemm&, const Gemm&) = default;
};

/// Queues a vendor library's work on these operands.
using LibraryCall = std::function<void(std::span<const Address> operands)>;

/// One device, with one queue that runs its work in order. The caller holds `gpu_mutex`.
class Driver {
public:
    Driver() = default;
    Driver(const Driver&) = delete;
    Driver& operator=(const Driver&) = delete;
    virtual ~Driver() = default;

    virtual bool has_float64() const = 0;

    /// Null if the device has no room.
    virtual Memory allocate(std::size_t bytes) = 0;
    /// Queued work may still use it.
    virtual void free(Memory memory) noexcept = 0;
    /// The host's bytes may change as soon as it returns.
    virtual void upload(Memory target, const void* source, std::size_t bytes) = 0;
    /// It waits for the queue.
    virtual void download(void* target, Memory source, std::size_t bytes) = 0;
    virtual void wait() = 0;

    /// The kernel `name` of `source`.
    virtual void* compile(const std::string& source, const std::string& name) = 0;
    /// The kernel gets one struct of the addresses and then the values, as prelude.cl describes it.
    virtual void launch(void* kernel, std::int64_t groups, int group_size, std::span<const Address> addresses,
                        std::span<const std::int64_t> values) = 0;
    /// The seconds that the device spends on what `work` queues.
    virtual double time(const std::function<void()>& work) = 0;

    virtual bool has_library() const { return false; }
    /// A call on a, b, c and perhaps the bias, which lives as long as the driver. Null if no library has one.
    virtual const LibraryCall* library_product(const Gemm& /*gemm*/) { return nullptr; }
    /// A function that queues all the launches of `work` as one. Empty, with `work` not called, if there is none.
    virtual std::function<void()> capture(const std::function<void()>& /*work*/) { return {}; }
};

/// A device that a driver has found.
struct FoundDevice {
    std::string model;
    bool is_gpu;
    std::function<std::unique_ptr<Driver>()> open;
};

// Both throw a DriverError if the driver is missing.
std::vector<FoundDevice> find_cuda_devices();
/// GPUs come first.
std::vector<FoundDevice> find_opencl_devices();

}  // namespace tilegrad::detail::gpu
