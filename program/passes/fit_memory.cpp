// Chooses what to recompute.
//
// The forward pass is cut into segments where little crosses, as between two residual blocks. What crosses is kept.
// The backward pass makes a segment again when it gets there, so it holds that and the checkpoints before it.
// Several sizes are tried for this sum. For each, only as many results are dropped as needed, the cheapest per byte
// first. A dropped result is made again once, which bounds the cost by about one more forward pass.
#include "tilegrad/program/passes/fit_memory.hpp"

#include <algorithm>
#include <numeric>
#include <optional>

#include "tilegrad/program/graph/memory_plan.hpp"
#include "tilegrad/program/passes/recomputation.hpp"

namespace tilegrad::detail {
namespace {

using Candidate = Recomputation::Candidate;

/// Each capacity that is tried is this share of the one before.
constexpr double capacity_step = 0.85;
constexpr int most_capacities = 32;
/// The number of results to drop is searched for to within this share of all.
constexpr std::size_t search_resolution = 32;

class Segmenter {
public:
    Segmenter(const Graph& graph, const std::vector<Candidate>& candidates)
        : candidates_(candidates), last_dependent_(candidates.size()), ending_at_(candidates.size()) {
        std::vector<std::size_t> position_of(graph.buffers.size(), candidates.size());
        for (std::size_t i = 0; i < candidates.size(); ++i) {
            bytes_.push_back(graph.buffers[candidates[i].buffer].bytes);
            position_of[candidates[i].buffer] = last_dependent_[i] = i;
            for (const std::size_t source : candidates[i].sources) {
                if (position_of[source] < i) last_dependent_[position_of[source]] = i;
            }
        }
        for (std::size_t i = 0; i < candidates.size(); ++i) ending_at_[last_dependent_[i]].push_back(i);
    }

    std::size_t total_bytes() const { return std::reduce(bytes_.begin(), bytes_.end()); }

    /// The buffers that can be dropped if a segment and the checkpoints before it may take `capacity` bytes.
    std::vector<std::size_t> droppable(std::size_t capacity) const {
        std::vector<const Candidate*> found;
        for (std::size_t begin = 0, end = 0; begin < candidates_.size(); begin = end) {
            end = end_of_segment(begin, capacity);
            for (std::size_t i = begin; i < end; ++i) {
                if (last_dependent_[i] >= end) {
                    capacity -= std::min(capacity, bytes_[i]);
                } else if (end < candidates_.size() || !candidates_[i].needs_product) {
                    // The last segment would be made again at once.
                    found.push_back(&candidates_[i]);
                }
            }
        }
        std::ranges::stable_sort(found, {}, [](const Candidate* candidate) {
            return candidate->cost / static_cast<double>(candidate->saved_bytes);
        });
        std::vector<std::size_t> buffers;
        buffers.reserve(found.size());
        for (const Candidate* candidate : found) buffers.push_back(candidate->buffer);
        return buffers;
    }

private:
    /// The cut within `room` that keeps the smallest share of the segment.
    std::size_t end_of_segment(std::size_t begin, std::size_t room) const {
        std::size_t best = begin + 1;
        double least_share = 1;
        std::size_t size = 0;
        std::size_t crossing = 0;
        for (std::size_t i = begin; i < candidates_.size() && (size += bytes_[i]) <= room; ++i) {
            crossing += bytes_[i];
            for (const std::size_t source : ending_at_[i]) crossing -= source >= begin ? bytes_[source] : 0;
            const double share = static_cast<double>(crossing) / static_cast<double>(size);
            if (share > least_share) continue;
            least_share = share;
            best = i + 1;
        }
        return best;
    }

    const std::vector<Candidate>& candidates_;
    // By the position of a candidate.
    std::vector<std::size_t> bytes_;
    std::vector<std::size_t> last_dependent_;          ///< The last one that is made from it, or itself.
    std::vector<std::vector<std::size_t>> ending_at_;  ///< Those whose last dependent it is.
};

struct Attempt {
    Graph graph;
    double cost;
    std::size_t bytes;
};

}  // namespace

Graph fit_memory(const Graph& graph, std::size_t limit, const std::function<void(Graph&)>& finish) {
    const Recomputation recomputation(graph);
    const Segmenter segmenter(graph, recomputation.candidates());
    std::optional<Attempt> best;
    const auto fits_without = [&](const std::vector<std::size_t>& dropped, std::size_t count) {
        Attempt attempt{recomputation.without_keeping({dropped.begin(), dropped.begin() + std::ptrdiff_t(count)}),
                        0, 0};
        for (const Step& step : attempt.graph.steps) attempt.cost += step.is_recomputed ? step.cost() : 0;
        finish(attempt.graph);
        const std::size_t bytes = attempt.bytes = MemoryPlan(attempt.graph).totals.total_bytes();
        const auto rank = [limit](const Attempt& own) { return std::pair(std::max(own.bytes, limit), own.cost); };
        if (!best || rank(attempt) < rank(*best)) best = std::move(attempt);
        return bytes <= limit;
    };

    auto capacity = static_cast<double>(segmenter.total_bytes());
    std::vector<std::size_t> earlier;
    for (int round = 0; round < most_capacities; ++round, capacity *= capacity_step) {
        const std::vector<std::size_t> dropped = segmenter.droppable(static_cast<std::size_t>(capacity));
        if ((std::exchange(earlier, dropped) == dropped && best) || !fits_without(dropped, dropped.size()))
            continue;
        for (std::size_t too_few = 0, enough = dropped.size();
             enough - too_few > 1 + dropped.size() / search_resolution;) {
            const std::size_t middle = std::midpoint(too_few, enough);
            (fits_without(dropped, middle) ? enough : too_few) = middle;
        }
    }
    return std::move(best->graph);
}

}  // namespace tilegrad::detail
