// What can be asked of a rule on a kink or tie, where there is no one derivative.
#pragma once

#include "tilegrad/autograd/checker/comparison.hpp"

namespace tilegrad::detail::checker {

/// For each output, whether it has a kink, a jump or the edge of its domain at the point.
std::vector<bool> kinked_outputs(Differences& differences, Generator& generator);

/// Whether the output of `entry` has a kink that no line through the point shows, as the median of three ties has.
bool has_hidden_kink(Differences& differences, std::size_t argument, const Entry& entry, Generator& generator);

/// A gradient of one output whose slope along some direction lies outside those on the two sides of the kink.
struct NonSubgradient {
    std::size_t argument;
    Entry entry;  ///< The element that has the largest share in the slope.
    std::string text;
};

/// Looks for one among the `kinked` outputs, as many as the `cost` of a call allows. The rule must be right at the
/// `nearby` points.
std::optional<NonSubgradient> find_non_subgradient(Differences& differences, const std::vector<bool>& kinked,
                                                   const std::vector<Point>& nearby, double cost,
                                                   Generator& generator);

}  // namespace tilegrad::detail::checker
