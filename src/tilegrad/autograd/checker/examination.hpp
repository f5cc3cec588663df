#pragma once

#include "tilegrad/autograd/check_grad.hpp"
#include "tilegrad/autograd/checker/subject.hpp"

namespace tilegrad::detail::checker {

/// Checks the first derivatives of `given`.
GradReport examine(const Subject& given, const GradCheckOptions& options, Dice& dice);

/// Checks one order after the other, until one fails.
GradReport examine_orders(Subject subject, const GradCheckOptions& options);

}  // namespace tilegrad::detail::checker
