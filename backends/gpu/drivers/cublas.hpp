#pragma once

#include "tilegrad/backends/gpu/drivers/driver.hpp"

namespace tilegrad::detail::gpu {

struct CublasApi;

/// Products on one CUDA stream, through cuBLASLt. The device's context must be current.
class Cublas {
public:
    static constexpr std::size_t workspace_bytes = std::size_t{32} << 20U;

    Cublas(int cuda_version, void* stream, Memory workspace);

    /// Empty if the library has no method for it. The choice follows from the shapes, and never from a timing.
    LibraryCall prepare(const Gemm& gemm) const;

private:
    const CublasApi* api_;
    void* handle_ = nullptr;
    void* stream_;
    Memory workspace_;
};

}  // namespace tilegrad::detail::gpu
