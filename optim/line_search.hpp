#pragma once

#include <functional>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

/// A loss at some distance along a direction.
struct Probe {
    double distance = 0;
    double loss = 0;
    double slope = 0;  ///< Along the direction.
    Tensor gradient;
};

/// A point that meets the strong Wolfe conditions, or else the lowest that was found: algorithms 3.5 and 3.6 of
/// Nocedal and Wright's Numerical Optimization. It first tries `distance`, and then at most `budget` others, and
/// does not tell apart distances within `resolution`.
Probe strong_wolfe_search(const std::function<Probe(double)>& probe, const Probe& start, double distance,
                          double resolution, std::int64_t budget);

}  // namespace tilegrad::detail
