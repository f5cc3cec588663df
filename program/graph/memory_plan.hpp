// Where the buffers of a graph lie, and how much memory that takes.
#pragma once

#include "tilegrad/program/graph/graph.hpp"
#include "tilegrad/program/graph/lifetimes.hpp"
#include "tilegrad/program/program.hpp"

namespace tilegrad::detail {

struct MemoryPlan {
    explicit MemoryPlan(const Graph& graph);

    std::vector<Lifetime> buffers;     ///< By buffer. Those that are not in the arena have no bytes.
    std::vector<Lifetime> workspaces;  ///< By step.
    // By buffer. Any other is unused, captured, an input or an output.
    std::vector<bool> is_in_arena;
    std::vector<bool> has_own_storage;
    bool is_on_gpu = false;
    ProgramMemory totals;
};

}  // namespace tilegrad::detail
