#pragma once

#include <iosfwd>
#include <string>

#include "tilegrad/nn/module.hpp"

namespace tilegrad::nn {

/// A table of the modules in `model` with their parameter counts, then the totals.
std::string summary(const Module& model);
/// A table of the modules in `model` with their parameter counts and their output shapes for `input`. It runs the
/// model once in eval mode, and leaves its modes and state unchanged.
std::string summary(Module& model, const Tensor& input);

/// Writes `summary(model)`.
std::ostream& operator<<(std::ostream& out, const Module& model);

}  // namespace tilegrad::nn
