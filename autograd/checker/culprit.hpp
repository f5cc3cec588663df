// Finding the op at fault in a function of many, and the layer that it runs in.
#pragma once

#include "tilegrad/autograd/checker/subject.hpp"
#include "tilegrad/autograd/op.hpp"

namespace tilegrad::detail::checker {

/// One call of an op.
struct Culprit {
    std::string op;    ///< Empty if none was found.
    std::string call;  ///< Its inputs and its layer, in words.
};

/// Runs `action` up to the first op that `is_at_fault`, which may run ops of its own. Errors end the search.
Culprit find_culprit(const std::function<void()>& action, const std::function<bool(const OpCall&)>& is_at_fault);

/// The same for an op that fails alone, on the inputs that it has in `function`.
Culprit find_culprit(const MultiFunction& function, const std::vector<Argument>& arguments, RandomState random,
                     const std::function<bool(const MultiFunction& op, const std::vector<Argument>&)>& fails);

/// Whether a tape follows `x`.
bool is_differentiated(const Tensor* x);
/// The inputs of `call`. Those that a tape follows are checked.
std::vector<Argument> arguments_of(const OpCall& call);

}  // namespace tilegrad::detail::checker
