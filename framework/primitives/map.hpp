#pragma once

#include <array>
#include <bit>

#include "tilegrad/framework/dtype.hpp"

namespace tilegrad::detail {

struct Formula;

/// The numbers in a formula that are the same for every element.
using Constants = std::array<double, 4>;

namespace primitive {

/// Applies a formula to each element. The inputs broadcast to the single output, which may also be an input.
struct Map {
    const Formula* formula;
    DType compute;  ///< Float32, float64 or int64. Operands are converted to and from it.
    Constants constants{};
    /// Set only if all operands are row-major, have one shape and have the dtype `compute`. It saves a tiny op from
    /// checking that again.
    bool is_plain = false;

    /// Constants are compared by their bits, since 0 and -0 can give different results.
    friend bool operator==(const Map& a, const Map& b) {
        using Bits = std::array<std::uint64_t, std::tuple_size_v<Constants>>;
        return a.formula == b.formula && a.compute == b.compute &&
               std::bit_cast<Bits>(a.constants) == std::bit_cast<Bits>(b.constants);
    }
};

}  // namespace primitive
}  // namespace tilegrad::detail
