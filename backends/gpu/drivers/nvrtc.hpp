#pragma once

#include <string>

namespace tilegrad::detail::gpu {

/// The machine code of `source` for a compute capability such as 90, from the cache on disk or else from NVRTC. It
/// needs no GPU. Throws a DriverError with the compiler's log.
std::string compile_cubin(const std::string& source, int capability);

}  // namespace tilegrad::detail::gpu
