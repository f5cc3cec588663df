// A graph as text.
#pragma once

#include "tilegrad/program/graph/memory_plan.hpp"

namespace tilegrad::detail {

/// One line per step.
std::string listing_of(const Graph& graph);
/// One line for each of the largest buffers that exist when the arena is fullest, with their layers.
std::string largest_buffers(const Graph& graph, const MemoryPlan& plan);

}  // namespace tilegrad::detail
