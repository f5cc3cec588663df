#pragma once

#include <filesystem>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// The array in an IDX file, MNIST's format, plain or compressed by gzip. 16-bit integers become int32.
Tensor load_idx(const std::filesystem::path& path);

}  // namespace tilegrad
