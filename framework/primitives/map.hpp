#pragma once

#include <array>
#include <bit>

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

    /// Constants are compared by their bits, since 0 and -0 give other results.
    friend bool operator==(const Map& a, const Map& b) {
        using Bits = std::array<std::uint64_t, std::tuple_size_v<Constants>>;
        return a.formula == b.formula && a.compute == b.compute &&
               std::bit_cast<Bits>(a.constants) == std::bit_cast<Bits>(b.constants);
    }
};

}  // namespace primitive
}  // namespace tilegrad::detail
