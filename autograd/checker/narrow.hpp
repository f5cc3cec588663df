// Holding the backward pass in the dtype given against the one in float64, which differences have vouched for.
#pragma once

#include "tilegrad/autograd/checker/patterns.hpp"

namespace tilegrad::detail::checker {

/// For each argument, all the elements of its gradient in `narrow` against those in `wide`. With `near_kink`, the
/// two may have rounded to different sides of one, so an element is wrong only if it is wrong at nearby points too.
std::vector<SampledGradient> compare_dtypes(const Subject& narrow, const Subject& wide, double tolerance,
                                            bool near_kink, Generator& generator);

/// The largest difference between the outputs of the two, relative to the largest of those of `wide`.
double forward_gap(const Values& narrow, const Values& wide);

}  // namespace tilegrad::detail::checker
