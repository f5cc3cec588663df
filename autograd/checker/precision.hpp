// How exactly a function computes, which decides the steps and the tolerances.
#pragma once

#include "tilegrad/autograd/checker/subject.hpp"

namespace tilegrad::detail::checker {

/// Steps are relative to the size of the values.
struct Precision {
    DType dtype;          ///< What the function's values are as good as.
    double coarse_step;   ///< The first of a search.
    double usual_step;    ///< The best for a well-behaved function.
    double fine_step;     ///< The last of a search.
    double step_ratio;    ///< Between one step and the next.
    int weight_bits;      ///< The significant bits of a direction's elements.
    double sharp;         ///< A slope with a relative error below this needs no better step.
    double tolerance;     ///< The relative error that passes.
    double nudge;         ///< How far away a nearby point is.
    double rule_epsilon;  ///< The rounding of the backward pass, which may be coarser than that of the values.
};

/// What one look at a function tells of it.
struct Profile {
    Precision precision;
    double cost;  ///< Of one call, in elements touched.
};

/// Finds out how exactly `subject` computes. One that takes float64 may still round to float32 on the way.
Profile profile_of(const Subject& subject, const Point& point, Generator& generator);

}  // namespace tilegrad::detail::checker
