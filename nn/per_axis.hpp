#pragma once

#include "tilegrad/framework/shape.hpp"

namespace tilegrad::nn {

/// One number for all spatial axes, as in `3`, or one for each, as in `{3, 5}`.
struct PerAxis : Ints {
    PerAxis() = default;
    PerAxis(std::int64_t for_all) : Ints{for_all} {}
    PerAxis(std::initializer_list<std::int64_t> values) : Ints(values) {}
    PerAxis(const Ints& values) : Ints(values) {}
};

}  // namespace tilegrad::nn
