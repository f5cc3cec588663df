// Each step either moves up into an earlier group, or starts one.
#include <algorithm>

#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/program/passes/fusion_group.hpp"
#include "tilegrad/program/passes/passes.hpp"

namespace tilegrad::detail {
namespace {

using ChainPlace = Chain::Place;

/// A step moves up past at most this many groups, since its result then lives longer.
constexpr std::size_t farthest_move = 16;
constexpr std::size_t longest_chain = 64;
/// A chain gathers a strided input row by row. A map alone stages short rows faster.
constexpr std::int64_t least_gathered_row = 32;
constexpr std::int64_t few_elements = 256;

/// The operands of a map have their axes in the order of its output's memory.
bool is_fusable_map(const Step& step) {
    const auto* copy = step.as<primitive::Copy>();
    if (step.as<primitive::Map>() == nullptr && (copy == nullptr || *copy != primitive::Copy{})) return false;
    if (step.is_optional || !step.launch.executable->can_fuse(ChainPlace::Alone, {}, 0)) return false;
    return std::ranges::all_of(step.operands(), [](const RecordedOperand& operand) {
        const TensorBody& x = operand.tensor.body();
        const bool has_long_rows =
            x.shape.back() >= least_gathered_row && (x.strides.back() == 0 || x.strides.back() == 1);
        return x.row_major || (!is_write(operand) && (has_long_rows || x.numel <= few_elements));
    });
}

/// Whether a chain's element i is the same memory in both.
bool are_same_elements(const RecordedOperand& a, const RecordedOperand& b) {
    return a.buffer == b.buffer && a.offset == b.offset && a.tensor.dtype() == b.tensor.dtype() &&
           a.tensor.numel() == b.tensor.numel();
}

bool clash(const RecordedOperand& a, const RecordedOperand& b) {
    return a.tensor.defined() && b.tensor.defined() && a.buffer == b.buffer && (is_write(a) || is_write(b));
}

/// Whether two maps can run piece by piece.
bool can_interleave(const Step& a, const Step& b) {
    for (const RecordedOperand& x : a.operands()) {
        for (const RecordedOperand& y : b.operands()) {
            if (clash(x, y) && !(are_same_elements(x, y) && x.tensor.body().row_major && y.tensor.body().row_major))
                return false;
        }
    }
    return true;
}

/// Whether `map` can run in the blocks of `kernel`. Where they share memory, it must be the `joint`, if there is
/// one.
bool can_interleave(const Step& map, const Step& kernel, const RecordedOperand* joint) {
    for (const RecordedOperand& x : map.operands()) {
        for (const RecordedOperand& y : kernel.operands()) {
            if (clash(x, y) && !(&y == joint && are_same_elements(x, y) && x.tensor.body().row_major)) return false;
        }
    }
    return true;
}

/// A recomputed activation is made for the next layer's weight gradient, which comes before its own gradient. With
/// that moved before it, the two can share a chain.
void move_gradients_before_recomputation(Graph& graph) {
    std::vector<Step>& steps = graph.steps;
    for (auto again = steps.begin(); again != steps.end(); ++again) {
        if (!again->is_recomputed || !is_fusable_map(*again)) continue;
        const auto reads_the_same = [&](const Step& step) {
            // The operands of an activation's gradient are dy, x and dx.
            return step.site.is_backward && !step.is_recomputed && is_fusable_map(step) &&
                   step.launch.operands.size() == 3 &&
                   are_same_elements(step.launch.operands[1], again->launch.operands[0]);
        };
        const auto end = again + std::min<std::ptrdiff_t>(farthest_move, steps.end() - again);
        const auto gradient = std::find_if(again, end, reads_the_same);
        const auto must_precede = [&](const Step& step) { return !can_interleave(*gradient, step, nullptr); };
        if (gradient == end || !graph.is_pure(*gradient) || std::any_of(again, gradient, must_precede)) continue;
        std::rotate(again, gradient, gradient + 1);
        ++again;
    }
}

class Fuser {
public:
    explicit Fuser(const Graph& graph)
        : graph_(graph), last_write_(graph.buffers.size()), last_use_(graph.buffers.size()) {
        groups.reserve(graph.steps.size());
    }

    std::vector<FusionGroup> groups;

    void add(Step&& step) {
        const bool is_map = is_fusable_map(step);
        const std::optional<std::size_t> joined = is_map ? group_for_map(step) : group_for_reduction(step);
        const std::size_t position = joined.value_or(groups.size());
        if (!joined) groups.emplace_back();
        for (const RecordedOperand& operand : step.operands()) {
            last_use_[operand.buffer] = std::max(last_use_[operand.buffer], position);
            if (is_write(operand)) last_write_[operand.buffer] = position;
        }
        if (step.is_barrier) after_barriers_ = position + 1;
        if (is_map) {
            groups[position].maps.push_back(std::move(step));
        } else {
            groups[position].kernel = std::move(step);
        }
    }

private:
    /// The first group that `step` may be part of.
    std::size_t earliest_for(const Step& step) const {
        std::size_t earliest = groups.size() - std::min(groups.size(), farthest_move);
        if (!graph_.is_pure(step)) earliest = std::max(earliest, after_barriers_);
        for (const RecordedOperand& operand : step.operands())
            earliest = std::max(earliest, (is_write(operand) ? last_use_ : last_write_)[operand.buffer]);
        return earliest;
    }

    bool is_open(const FusionGroup& group, const Step& step) const {
        const Step& first = group.first();
        return !first.is_barrier && !first.is_optional && first.is_hoisted == step.is_hoisted &&
               group.maps.size() < longest_chain && first.call->device->options() == step.call->device->options();
    }

    static bool fits_chain(const FusionGroup& group, const Step& map) {
        const RecordedOperand* joint =
            group.place == ChainPlace::Epilogue ? &group.kernel->launch.operands[group.joint] : nullptr;
        return !group.maps.empty() && group.count() == map.launch.operands.back().tensor.numel() &&
               std::ranges::all_of(group.maps, [&](const Step& other) { return can_interleave(other, map); }) &&
               (!group.kernel || can_interleave(map, *group.kernel, joint));
    }

    /// Makes `map` the epilogue of the lone kernel of `group`, if it takes a result of that.
    static bool starts_epilogue(FusionGroup& group, const Step& map) {
        if (!group.maps.empty()) return false;
        const RecordedLaunch& launch = group.kernel->launch;
        for (std::size_t i = 0; i < launch.operands.size(); ++i) {
            const RecordedOperand& result = launch.operands[i];
            const auto takes_it = [&](const RecordedOperand& own) {
                return !is_write(own) && are_same_elements(own, result);
            };
            if (result.tensor.defined() && is_write(result) && is_dense(result.tensor) &&
                std::ranges::any_of(map.operands(), takes_it) && can_interleave(map, *group.kernel, &result) &&
                launch.executable->can_fuse(ChainPlace::Epilogue, launch.operands, i)) {
                group.place = ChainPlace::Epilogue;
                group.joint = i;
                return true;
            }
        }
        return false;
    }

    static bool is_large_beside(const FusionGroup& group, std::int64_t count) {
        return std::ranges::any_of(group.first().operands(), [&](const RecordedOperand& operand) {
            return 4 * operand.tensor.numel() > count + 4 * few_elements;
        });
    }

    std::optional<std::size_t> group_for_map(const Step& map) {
        const std::size_t earliest = earliest_for(map);
        if (earliest >= groups.size()) return {};
        FusionGroup& source = groups[earliest];
        const bool gives_input = std::ranges::any_of(map.operands(), [&](const RecordedOperand& operand) {
            return !is_write(operand) && graph_.buffers[operand.buffer].is_result() &&
                   last_write_[operand.buffer] == earliest;
        });
        if (gives_input && source.first().site.is_backward == map.site.is_backward && is_open(source, map) &&
            (fits_chain(source, map) || starts_epilogue(source, map))) {
            return earliest;
        }
        // A recomputed activation reads what its gradient has just read.
        for (const RecordedOperand& operand : map.operands()) {
            const std::size_t reader = last_use_[operand.buffer];
            if (map.is_recomputed && !is_write(operand) && reader >= earliest &&
                groups[reader].first().site.is_backward && is_open(groups[reader], map) &&
                fits_chain(groups[reader], map)) {
                return reader;
            }
        }
        // Any chain close by will do, since a later map may take the results of both.
        for (std::size_t position = groups.size(); position-- > earliest;) {
            const FusionGroup& group = groups[position];
            if (group.place != ChainPlace::Epilogue && is_open(group, map) && fits_chain(group, map))
                return position;
            if (is_large_beside(group, map.launch.operands.back().tensor.numel())) break;
        }
        return {};
    }

    std::optional<std::size_t> group_for_reduction(const Step& step) {
        if ((!step.as<primitive::Reduce>() && !step.as<primitive::Normalize>()) || !graph_.is_pure(step)) return {};
        const std::size_t earliest = earliest_for(step);
        if (earliest >= groups.size() || groups[earliest].kernel || !is_open(groups[earliest], step)) return {};
        FusionGroup& group = groups[earliest];
        for (std::size_t i = 0; i < step.launch.operands.size(); ++i) {
            const RecordedOperand& terms = step.launch.operands[i];
            const auto gives_it = [&](const Step& map) {
                return are_same_elements(map.launch.operands.back(), terms);
            };
            const auto allows_it = [&](const Step& map) { return can_interleave(map, step, &terms); };
            if (terms.tensor.defined() && !is_write(terms) && is_dense(terms.tensor) &&
                std::ranges::any_of(group.maps, gives_it) && std::ranges::all_of(group.maps, allows_it) &&
                step.launch.executable->can_fuse(ChainPlace::Prologue, step.launch.operands, i)) {
                group.place = ChainPlace::Prologue;
                group.joint = i;
                return earliest;
            }
        }
        return {};
    }

    const Graph& graph_;
    // By buffer: the positions of groups.
    std::vector<std::size_t> last_write_;
    std::vector<std::size_t> last_use_;
    std::size_t after_barriers_ = 0;
};

}  // namespace

void fuse_maps(Graph& graph) {
    move_gradients_before_recomputation(graph);
    const std::vector<Uses> uses = uses_of(graph);
    Fuser fuser(graph);
    for (Step& step : graph.steps) fuser.add(std::move(step));
    graph.steps.clear();
    for (FusionGroup& group : fuser.groups) graph.steps.push_back(fused_step(std::move(group), graph, uses));
}

}  // namespace tilegrad::detail
