#pragma once

#include <filesystem>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// Reads an IDX file (MNIST's format), which may be gzip-compressed. 16-bit integers become int32.
Tensor load_idx(const std::filesystem::path& path);

}  // namespace tilegrad
