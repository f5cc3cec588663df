#pragma once

#include <optional>

#include "tilegrad/framework/primitives/map.hpp"

namespace tilegrad::detail::primitive {

/// Sums the input over the axes on which the output has length 1. Both are dense, in the same order in memory. The
/// output has the input's dtype, which is float32, float64 or int64, or is float64 for a float32 input.
struct Reduce {
    bool squares = false;  ///< The terms are the input's squares, and the output is float64.
    /// Multiplies each term. Without `terms`, it must be a power of two, and is allowed only for plain sums of
    /// floats.
    double scale = 1;
    /// If set, sums this formula of two input vectors, in its compute dtype, into a single float64.
    std::optional<Map> terms;

    friend bool operator==(const Reduce&, const Reduce&) = default;
};

}  // namespace tilegrad::detail::primitive
