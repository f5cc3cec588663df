#pragma once

#include <functional>

#include "tilegrad/program/graph/graph.hpp"

namespace tilegrad::detail {

/// The cheapest recomputation that it finds for which `graph` needs at most `limit` bytes, or else the smallest.
/// `finish` runs the later passes on each graph that is tried.
Graph fit_memory(const Graph& graph, std::size_t limit, const std::function<void(Graph&)>& finish);

}  // namespace tilegrad::detail
