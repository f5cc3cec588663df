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
    /// Set only if all operands are row-major, of one shape and of that dtype. It spares a tiny op a second look.
    bool is_plain = false;
};

}  // namespace primitive
}  // namespace tilegrad::detail
