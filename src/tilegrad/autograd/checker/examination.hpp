#pragma once

#include "tilegrad/autograd/check_grad.hpp"
#include "tilegrad/autograd/checker/subject.hpp"

namespace tilegrad::detail::checker {

/// Checks the first derivatives of `given`. It does not look for the op at fault.
GradReport examine(const Subject& given, const GradCheckOptions& options, Dice& dice);

}  // namespace tilegrad::detail::checker
