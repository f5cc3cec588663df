#pragma once

#include <cstddef>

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
};

/// An isolated device shaped like a Mk2 IPU: 1,472 tiles of 624 KiB. It runs on the CPU.
inline constexpr DeviceOptions ipu_mk2{.tiles = 1472, .tile_memory = std::size_t{624} * 1024, .isolated = true};

/// A set of tiles and the workers that run them. Tensors belong to no device; ops run on the current one.
///
/// Results have the same bits for any number of tiles and workers.
class Device {
public:
    explicit Device(DeviceOptions options = {});

    /// The options, with the machine's choice in place of each zero.
    const DeviceOptions& options() const { return options_; }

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

/// The device that this thread's ops run on.
const Device& current_device();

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

/// The device of this thread's innermost DeviceScope, if there is one.
inline constinit thread_local const Device* scoped_device = nullptr;

}  // namespace detail
}  // namespace tilegrad
