#pragma once

#include <string>

namespace tilegrad::detail::gpu {

/// The machine code of `source` for a compute capability such as 90, from the cache on disk or else from NVRTC. It
/// needs no GPU. `cuda_version` is the driver's, such as 13. Throws a DriverError with the compiler's log.
std::string compile_cubin(const std::string& source, int capability, int cuda_version);

}  // namespace tilegrad::detail::gpu
