#pragma once

#include <filesystem>
#include <string>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// The array in a NumPy .npy file, of either order and endianness. 16-bit integers become int32, and wider
/// unsigned ones int64.
Tensor load_npy(const std::filesystem::path& path);

/// The arrays of an .npz archive by name, as `numpy.savez` and `numpy.savez_compressed` write it.
NamedTensors load_npz(const std::filesystem::path& path);
/// One array of an .npz archive. The others are not read, so they may hold strings or objects.
Tensor load_npz_array(const std::filesystem::path& path, const std::string& name);

/// Writes a .npy file atomically. NumPy has no bfloat16, so that dtype is refused.
void save_npy(const std::filesystem::path& path, const Tensor& x);

}  // namespace tilegrad
