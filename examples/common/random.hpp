#pragma once

#include <tilegrad/tilegrad.hpp>

namespace examples {

/// A random integer from 0 to `end` - 1. In a data set's `get`, it repeats with the loader's seed.
inline std::int64_t random_below(std::int64_t end) { return tilegrad::randint(0, end, {}).item<std::int64_t>(); }

}  // namespace examples
