#pragma once

#include "tilegrad/backends/gpu/runtime/launch.hpp"
#include "tilegrad/framework/primitives/map.hpp"

namespace tilegrad::detail::gpu {

/// Gives `launch` the macros FORMULA and FOR_INPUTS of kernels/formula.cl, and the constants.
void add_formula(Launch& launch, const primitive::Map& map);

}  // namespace tilegrad::detail::gpu
