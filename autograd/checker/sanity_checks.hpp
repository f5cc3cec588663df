// The checks that need no finite differences.
#pragma once

#include "tilegrad/autograd/check_grad.hpp"
#include "tilegrad/autograd/checker/precision.hpp"

namespace tilegrad::detail::checker {

/// A fault in how a function behaves, and the argument and element that show it, if any do.
struct Violation {
    GradProblem problem;
    std::optional<std::size_t> argument;
    std::optional<GradElement> element;
};

/// Looks for NaN among the inputs and outputs, for inputs that change, and for a forward pass that varies.
std::optional<Violation> check_forward(const Subject& subject, const Point& point, const GradCheckOptions& options);

/// Looks for tensors that the backward pass changes, and for gradients that vary.
std::optional<Violation> check_backward(const Subject& subject, const Point& point, const GradCheckOptions& options,
                                        Generator& generator);

/// Looks for a gradient that is NaN or infinite, or does not scale with the upstream gradient.
std::optional<Violation> check_gradients(const Subject& subject, const Point& point, const Precision& precision,
                                         const GradCheckOptions& options, Generator& generator);

}  // namespace tilegrad::detail::checker
