#pragma once

#include "tilegrad/autograd/check_grad.hpp"
#include "tilegrad/autograd/checker/subject.hpp"

namespace tilegrad::detail::checker {

/// How much is asked of a function. Each asks for more than the one before.
enum class Demand {
    Nearby,         ///< Right derivatives at points next to the inputs.
    SmoothOutputs,  ///< Also at the inputs, for each output that has no kink there.
    Subgradients,   ///< Also subgradients as the first derivatives of the others.
};

/// Checks the first derivatives of `given`.
GradReport examine(const Subject& given, const GradCheckOptions& options, Demand demand, Generator& generator);

/// Checks one order after the other, until one fails.
GradReport examine_orders(Subject subject, const GradCheckOptions& options, Demand demand = Demand::Subgradients);

}  // namespace tilegrad::detail::checker
