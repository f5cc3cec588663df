#pragma once

#include <iosfwd>
#include <string>

#include "tilegrad/nn/module.hpp"

namespace tilegrad::nn {

/// A table of the modules in `model` with their parameter counts, then the totals.
std::string summary(const Module& model);
/// The same, with the shape that each module gives when `model` runs on `input`. It runs once, in eval mode,
/// and keeps its modes and state.
std::string summary(Module& model, const Tensor& input);

/// Writes `summary(model)`.
std::ostream& operator<<(std::ostream& out, const Module& model);

}  // namespace tilegrad::nn
