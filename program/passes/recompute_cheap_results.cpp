#include "tilegrad/program/passes/passes.hpp"
#include "tilegrad/program/passes/recomputation.hpp"

namespace tilegrad::detail {
namespace {

/// For each float that is not kept, in copies of one float: enough for a GELU, and not for random numbers.
constexpr double most_cheap_cost = 9;
/// While the saved results take fewer caches than this, reading them is quicker than making them again.
constexpr std::size_t least_caches = 32;

}  // namespace

void recompute_cheap_results(Graph& graph, std::size_t cache_bytes) {
    const Recomputation recomputation(graph);
    std::vector<std::size_t> dropped;
    std::size_t total = 0;
    for (const Recomputation::Candidate& candidate : recomputation.candidates()) {
        total += candidate.saved_bytes;
        const double floats = static_cast<double>(candidate.saved_bytes) / sizeof(float);
        if (!candidate.needs_product && 4 * candidate.saved_bytes >= cache_bytes &&
            candidate.cost <= most_cheap_cost * floats) {
            dropped.push_back(candidate.buffer);
        }
    }
    if (!dropped.empty() && total >= least_caches * cache_bytes) graph = recomputation.without_keeping(dropped);
}

}  // namespace tilegrad::detail
