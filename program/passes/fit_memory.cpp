// Chooses what to recompute. The results that cost least per byte go first.
//
// Dropped results that are made from each other form a segment, which is made again as a whole, so its size is
// limited. Short segments keep many results between them, and long ones are large themselves, so several limits
// are tried. Each dropped result is made again once, which bounds the cost by about one more forward pass.
#include "tilegrad/program/passes/fit_memory.hpp"

#include <algorithm>
#include <numeric>
#include <optional>

#include "tilegrad/program/graph/memory_plan.hpp"
#include "tilegrad/program/passes/recomputation.hpp"

namespace tilegrad::detail {
namespace {

using Candidate = Recomputation::Candidate;

/// Each limit of a segment is this share of the one before.
constexpr double segment_shrink = 0.6;
constexpr int most_segment_limits = 14;
/// The number of results to drop is searched for to within this share of all.
constexpr std::size_t search_resolution = 32;

/// The buffers of `by_price`, without those that would make a segment larger than `limit`.
std::vector<std::size_t> within_segments(const Graph& graph, const std::vector<Candidate>& by_price,
                                         std::size_t limit) {
    std::vector<std::vector<std::size_t>> neighbours(graph.buffers.size());
    for (const Candidate& candidate : by_price) {
        for (const std::size_t source : candidate.sources) {
            neighbours[candidate.buffer].push_back(source);
            neighbours[source].push_back(candidate.buffer);
        }
    }
    std::vector<std::size_t> parents = graph.own_names();
    std::vector<std::size_t> segment_bytes(graph.buffers.size());
    const auto root_of = [&](std::size_t buffer) {
        while (parents[buffer] != buffer) buffer = parents[buffer] = parents[parents[buffer]];
        return buffer;
    };
    std::vector<std::size_t> dropped;
    for (const Candidate& candidate : by_price) {
        std::vector<std::size_t> roots;
        for (const std::size_t neighbour : neighbours[candidate.buffer]) roots.push_back(root_of(neighbour));
        std::ranges::sort(roots);
        roots.erase(std::ranges::unique(roots).begin(), roots.end());
        std::erase_if(roots, [&](std::size_t root) { return segment_bytes[root] == 0; });
        std::size_t bytes = graph.buffers[candidate.buffer].bytes;
        for (const std::size_t root : roots) bytes += segment_bytes[root];
        if (!roots.empty() && bytes > limit) continue;
        for (const std::size_t root : roots) parents[root] = candidate.buffer;
        segment_bytes[candidate.buffer] = bytes;
        dropped.push_back(candidate.buffer);
    }
    return dropped;
}

struct Attempt {
    Graph graph;
    double cost;
    std::size_t bytes;
};

}  // namespace

Graph fit_memory(const Graph& graph, std::size_t limit, const std::function<void(Graph&)>& finish) {
    const Recomputation recomputation(graph);
    std::vector<Candidate> by_price = recomputation.candidates();
    std::ranges::stable_sort(by_price, {}, [](const Candidate& candidate) {
        return candidate.cost / static_cast<double>(candidate.saved_bytes);
    });

    std::optional<Attempt> best;
    const auto fits_without = [&](const std::vector<std::size_t>& dropped, std::size_t count) {
        Attempt attempt{recomputation.without_keeping({dropped.begin(), dropped.begin() + std::ptrdiff_t(count)}), 0, 0};
        for (const Step& step : attempt.graph.steps) attempt.cost += step.is_recomputed ? step.cost() : 0;
        finish(attempt.graph);
        const std::size_t bytes = attempt.bytes = MemoryPlan(attempt.graph).totals.total_bytes();
        const auto rank = [limit](const Attempt& own) { return std::pair(std::max(own.bytes, limit), own.cost); };
        if (!best || rank(attempt) < rank(*best)) best = std::move(attempt);
        return bytes <= limit;
    };

    double segment_limit = 0;
    for (const Candidate& candidate : by_price) segment_limit += static_cast<double>(candidate.saved_bytes);
    std::vector<std::size_t> earlier;
    for (int round = 0; round < most_segment_limits; ++round) {
        segment_limit *= segment_shrink;
        const std::vector<std::size_t> dropped = within_segments(graph, by_price, static_cast<std::size_t>(segment_limit));
        if ((std::exchange(earlier, dropped) == dropped && best) || !fits_without(dropped, dropped.size())) continue;
        for (std::size_t too_few = 0, enough = dropped.size(); enough - too_few > 1 + dropped.size() / search_resolution;) {
            const std::size_t middle = std::midpoint(too_few, enough);
            (fits_without(dropped, middle) ? enough : too_few) = middle;
        }
    }
    return std::move(best->graph);
}

}  // namespace tilegrad::detail
