#pragma once

#include <array>

#include "tilegrad/framework/dtype.hpp"

namespace tilegrad::detail {

struct Formula;

/// The numbers in a formula that are the same for every element.
using Constants = std::array<double, 4>;

namespace primitive {

/// A formula at each element. The inputs broadcast to the one output, which may be an input too.
struct Map {
    const Formula* formula;
    DType compute;  ///< Float32, float64 or int64. Operands are converted to and from it.
    Constants constants{};
};

}  // namespace primitive
}  // namespace tilegrad::detail
