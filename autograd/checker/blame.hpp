// Checking the rules of a function's ops one by one.
#pragma once

#include "tilegrad/autograd/checker/culprit.hpp"

namespace tilegrad::detail::checker {

/// What checking the ops of a function one by one gave.
struct Blame {
    Culprit culprit;  ///< The first that fails.
    int ops_checked = 0;
    std::vector<std::string> kinked;  ///< Those that are on a kink or tie, each once.
};

/// Checks each op that the gradient passes through, alone and on the inputs that it has there, until one fails.
Blame find_wrong_op(const Subject& subject, const GradCheckOptions& options);

}  // namespace tilegrad::detail::checker
