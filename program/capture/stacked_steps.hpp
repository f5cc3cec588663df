#pragma once

#include "tilegrad/program/program.hpp"

namespace tilegrad::detail {

/// Calls `step` on each position along the first axis of the inputs, and stacks its results.
NamedTensors run_stacked_steps(const NamedTensors& stacked, const Program::Body& step);

}  // namespace tilegrad::detail
