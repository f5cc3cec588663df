// What .npy files and the entries of .npz archives share.
#pragma once

#include "tilegrad/io/stored.hpp"

namespace tilegrad::detail {

/// The array in the `size` bytes that `next` gives piece by piece. Fails in the name of `subject`.
Tensor read_npy(std::string_view subject, std::uint64_t size, const ByteSource& next);

}  // namespace tilegrad::detail
