// The rewrites of a graph, in the order in which they run. All but the first keep the bits of every result.
#pragma once

#include "tilegrad/program/graph/graph.hpp"
#include "tilegrad/program/program.hpp"

namespace tilegrad::detail {

/// Scales the weights of each convolution whose result goes only to a batch norm with fixed statistics, and drops
/// that. It submits calls, so it works on the running trace.
void fold_batch_norms(Trace& trace, const Ports& outputs);

/// Gives each map that overwrites a whole result a buffer of its own, so that most buffers have one value.
void undo_writes_in_place(Graph& graph);
/// Drops the steps that repeat an earlier one.
void merge_repeated_steps(Graph& graph);
/// Drops the steps whose results nothing uses.
void drop_dead_steps(Graph& graph);
/// Moves to the front what depends only on captured tensors that the graph does not write. Results of more than
/// `most_bytes` are left where they are.
void hoist_constant_steps(Graph& graph, std::size_t most_bytes);
/// Makes cheap results again in the backward pass instead of keeping them, unless all is as small as a few caches.
void recompute_cheap_results(Graph& graph, std::size_t cache_bytes);
/// Moves each parameter's update up to where its gradient is ready, so that the gradients do not all exist at once.
void update_early(Graph& graph);
/// Joins maps with each other, with the kernel that gives their input, and with the reduction that takes their
/// result.
void fuse_maps(Graph& graph);
/// Lets results overwrite inputs that are not needed again.
void write_in_place(Graph& graph);

/// A graph that is ready to run.
struct OptimizedGraph {
    Graph graph;
    ProgramMemory memory;
};

/// Runs the passes that `options` asks for, and recomputes what it must to fit the memory of `options` or `device`.
/// Fails if that is not enough.
OptimizedGraph optimize(const Graph& traced, const ProgramOptions& options, const DeviceOptions& device);

}  // namespace tilegrad::detail
