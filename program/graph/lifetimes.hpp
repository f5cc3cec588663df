#pragma once

#include <cstddef>
#include <vector>

namespace tilegrad::detail {

/// A buffer that is needed from one launch up to and including another.
struct Lifetime {
    std::size_t bytes;
    std::size_t first;
    std::size_t last;
    std::size_t offset = 0;
};

/// Gives each buffer an aligned offset, so that those alive together do not overlap. Returns the bytes for all.
std::size_t assign_offsets(std::vector<Lifetime>& buffers);

}  // namespace tilegrad::detail
