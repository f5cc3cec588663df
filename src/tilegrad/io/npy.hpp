#pragma once

#include <filesystem>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// The array in a NumPy .npy file, of either order and endianness. 16-bit integers become int32, and wider
/// unsigned ones int64.
Tensor load_npy(const std::filesystem::path& path);

/// Writes a .npy file atomically. NumPy has no bfloat16, so that dtype is refused.
void save_npy(const std::filesystem::path& path, const Tensor& x);

}  // namespace tilegrad
