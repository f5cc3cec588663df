#pragma once

#include <cstdint>
#include <variant>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail::primitive {

/// Generates an output whose elements depend only on their indices. The output is a vector, except for `Constant`,
/// which takes any shape.
///
/// The random kinds take a key from `next_random_key` as their input.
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
    /// The indices, in a random order.
    struct Permutation {};

    std::variant<Constant, Positions, Linspace, Uniform, Normal, Integers, Permutation> values;
};

}  // namespace tilegrad::detail::primitive
