#pragma once

#include <cstdint>
#include <variant>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail::primitive {

/// Writes an output whose elements follow from their positions. But for a constant, the output is a vector.
///
/// Random values take a key from `next_random_key` as their input.
struct Fill {
    struct Constant {
        Number value;
    };
    /// 0, 1, 2, ...
    struct Positions {};
    /// Even steps, with both ends exact.
    struct Linspace {
        double first;
        double last;
    };
    /// Multiples of 2^-bits in [0, 1).
    struct Uniform {
        int bits;
    };
    struct Normal {};
    /// Integers in [low, high).
    struct Integers {
        std::int64_t low;
        std::int64_t high;
    };
    /// The positions, in a random order.
    struct Permutation {};

    std::variant<Constant, Positions, Linspace, Uniform, Normal, Integers, Permutation> values;
};

}  // namespace tilegrad::detail::primitive
