#pragma once

#include <filesystem>
#include <string>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// Reads a NumPy .npy file, in C or Fortran order and of either endianness. 16-bit integers become int32, and wider
/// unsigned integers become int64.
Tensor load_npy(const std::filesystem::path& path);

/// Reads all arrays of an .npz archive, as written by `numpy.savez` or `numpy.savez_compressed`.
NamedTensors load_npz(const std::filesystem::path& path);
/// Reads one array of an .npz archive. The others are not read, so they may hold strings or objects.
Tensor load_npz_array(const std::filesystem::path& path, const std::string& name);

/// Writes a .npy file atomically. NumPy has no bfloat16, so that dtype is refused.
void save_npy(const std::filesystem::path& path, const Tensor& x);

}  // namespace tilegrad
