// Finding the op at fault in a function of many.
#pragma once

#include "tilegrad/autograd/checker/subject.hpp"

namespace tilegrad::detail::checker {

/// What checking the ops of a function one by one gave.
struct Blame {
    std::string op;  ///< The first that fails; empty if none does.
    int ops_checked = 0;
};

/// Checks each op that the gradient passes through, alone and on the inputs that it has there, until one fails.
Blame find_wrong_op(const Subject& subject, const GradCheckOptions& options);

}  // namespace tilegrad::detail::checker
