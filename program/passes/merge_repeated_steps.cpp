#include <algorithm>
#include <concepts>
#include <unordered_map>

#include "tilegrad/framework/formula/formula.hpp"
#include "tilegrad/framework/random_word.hpp"
#include "tilegrad/program/passes/passes.hpp"

namespace tilegrad::detail {
namespace {

/// Of the steps with one hash, only the latest are compared, which bounds the time.
constexpr std::size_t most_compared = 8;

bool are_same_primitive(const Primitive& a, const Primitive& b) {
    const auto equals_b = [&]<class What>(const What& what) {
        if constexpr (std::equality_comparable<What>) return what == std::get<What>(b);
        return false;
    };
    return a.index() == b.index() && std::visit(equals_b, a);
}

bool have_same_type(const RecordedOperand& a, const RecordedOperand& b) {
    return lie_alike(a, b) && (!a.tensor.defined() || a.tensor.dtype() == b.tensor.dtype());
}

/// A back end makes the same kernels of the same call.
bool are_same_kernel(const Step& a, const Step& b) {
    const RecordedCall& first = *a.call;
    const RecordedCall& second = *b.call;
    return a.part == b.part && are_same_primitive(first.primitive, second.primitive) &&
           first.device->backend() == second.device->backend() &&
           first.device->options() == second.device->options() &&
           std::ranges::equal(first.operands, second.operands, have_same_type) &&
           std::ranges::equal(a.launch.operands, b.launch.operands, have_same_type);
}

class Merger {
public:
    explicit Merger(Graph& graph)
        : graph_(graph), uses_(uses_of(graph)), names_(graph.own_names()), last_write_(graph.buffers.size()) {
        for (const Uses& uses : uses_) last_use_.push_back(uses.all.empty() ? 0 : uses.all.back());
    }

    void run() {
        std::vector<bool> is_merged(graph_.steps.size());
        for (std::size_t position = 0; position < graph_.steps.size(); ++position) {
            Step& step = graph_.steps[position];
            Graph::rename(step, names_);
            is_merged[position] = has_own_results(step) && merge(position);
            for (const RecordedOperand& operand : step.operands()) {
                if (is_write(operand)) last_write_[operand.buffer] = position + 1;
            }
        }
        std::vector<Step> steps;
        steps.reserve(graph_.steps.size());
        for (std::size_t position = 0; position < graph_.steps.size(); ++position) {
            if (!is_merged[position]) steps.push_back(std::move(graph_.steps[position]));
        }
        graph_.steps = std::move(steps);
    }

private:
    bool has_own_results(const Step& step) const {
        return graph_.is_pure(step) && std::ranges::all_of(step.operands(), [this](const RecordedOperand& operand) {
                   return !is_write(operand) || uses_[operand.buffer].writers.size() == 1;
               });
    }

    std::uint64_t hash_of(const Step& step) const {
        std::uint64_t hash = random_word<std::uint64_t>(step.call->primitive.index(), step.part);
        if (const auto* map = step.as<primitive::Map>()) {
            hash = random_word<std::uint64_t>(hash, reinterpret_cast<std::uintptr_t>(map->formula));
            hash = random_word(hash, std::bit_cast<std::uint64_t>(map->constants[0]));
        }
        for (const RecordedOperand& operand : step.operands()) {
            if (is_write(operand)) continue;
            hash = random_word<std::uint64_t>(random_word<std::uint64_t>(hash, operand.buffer), operand.offset);
        }
        return hash;
    }

    bool repeats(std::size_t later, std::size_t earlier) const {
        const Step& first = graph_.steps[earlier];
        const Step& second = graph_.steps[later];
        const auto can_share = [&](const RecordedOperand& a, const RecordedOperand& b) {
            if (!a.tensor.defined()) return true;
            if (!is_write(a)) return a.buffer == b.buffer && last_write_[a.buffer] <= earlier;
            // What the backward pass computes again, as in nn::recompute, was meant not to be kept.
            const bool may_keep = first.site.is_backward == second.site.is_backward || last_use_[a.buffer] > later;
            return may_keep && !graph_.buffers[b.buffer].is_output &&
                   graph_.buffers[a.buffer].bytes == graph_.buffers[b.buffer].bytes;
        };
        return are_same_kernel(first, second) &&
               std::ranges::equal(first.launch.operands, second.launch.operands, can_share);
    }

    /// Points the results of a step at those of an earlier one, if that has the same.
    bool merge(std::size_t position) {
        const Step& step = graph_.steps[position];
        std::vector<std::size_t>& alike = by_hash_[hash_of(step)];
        for (const std::size_t earlier : alike | std::views::reverse | std::views::take(most_compared)) {
            if (!repeats(position, earlier)) continue;
            for (std::size_t i = 0; i < step.launch.operands.size(); ++i) {
                const RecordedOperand& own = step.launch.operands[i];
                if (!own.tensor.defined() || !is_write(own)) continue;
                const std::size_t kept = names_[own.buffer] = graph_.steps[earlier].launch.operands[i].buffer;
                last_use_[kept] = std::max(last_use_[kept], last_use_[own.buffer]);
            }
            return true;
        }
        alike.push_back(position);
        return false;
    }

    Graph& graph_;
    std::vector<Uses> uses_;
    std::vector<std::size_t> names_;
    std::vector<std::size_t> last_write_;  ///< By buffer: one past the position of its latest writer.
    std::vector<std::size_t> last_use_;
    std::unordered_map<std::uint64_t, std::vector<std::size_t>> by_hash_;
};

}  // namespace

void merge_repeated_steps(Graph& graph) { Merger(graph).run(); }

}  // namespace tilegrad::detail
