#include "tilegrad/backends/cpu/tiles/trial_plans.hpp"

#include <algorithm>
#include <vector>

namespace tilegrad::detail {
namespace {

/// The most pieces of any one axis in a fine cut. `counts` has the most that each axis allows.
std::int64_t finest_count(const Ints& counts, Placement operands) {
    // Each block may need a copy of a whole operand.
    const bool is_large = std::ranges::any_of(
        operands, [](const Placed& x) { return x.defined && element_count("check", *x.shape) > 65536; });
    const std::int64_t most_blocks = is_large ? 32 : 128;
    const auto is_affordable = [&](std::int64_t most) {
        double blocks = 1;
        for (const std::int64_t count : counts) blocks *= static_cast<double>(std::min(count, most));
        return blocks <= static_cast<double>(most_blocks);
    };
    std::int64_t most = most_blocks;
    while (most > 2 && !is_affordable(most)) --most;
    return most;
}

/// The steps in a piece of an axis that has `count`.
std::int64_t steps_in_piece(TrialCut cut, std::int64_t count, std::int64_t finest) {
    if (cut == TrialCut::Halves) return (5 * count + 4) / 8;
    // Odd lengths leave a tail after any vector, and put the seams at every phase of a stride.
    if (cut == TrialCut::Thirds) return std::clamp<std::int64_t>(count / 2, 1, ceil_div(count, 3) | 1);
    std::int64_t steps = ceil_div(count, finest);
    while (steps > 3 && (steps % 2 == 0 || steps % 3 == 0)) ++steps;
    return steps;
}

}  // namespace

Plan trial_plan(const Work& work, Placement operands, TrialCut cut, std::int64_t Axis::* step) {
    Ints steps;
    Ints counts;
    for (const Axis& axis : work.space) {
        steps.push_back(round_up(std::max<std::int64_t>(axis.*step, 1), std::max<std::int64_t>(axis.unit, 1)));
        counts.push_back(std::max<std::int64_t>(ceil_div(axis.length, steps.back()), 1));
    }
    const std::int64_t finest = finest_count(counts, operands);
    Shape piece;
    for (std::size_t axis = 0; axis < steps.size(); ++axis)
        piece.push_back(std::min(steps[axis] * steps_in_piece(cut, counts[axis], finest), work.space[axis].length));
    return plan_with_pieces(work, operands, piece, cut == TrialCut::Thirds ? 2 : 1);
}

std::optional<Overlap> find_overlap(const Plan& plan, const Placed& output) {
    if (element_count(plan.name, *output.shape) == 0) return std::nullopt;
    // A box is a product of ranges that each follow one axis, so blocks that meet differ along one axis alone too.
    for (std::size_t axis = 0; axis < plan.space.size(); ++axis) {
        if (plan.space[axis].summed && (plan.groups == 1 || output.access == Operand::Access::Sum)) continue;
        const auto piece = [&](std::int64_t i) {
            return Range{i * plan.piece[axis], std::min((i + 1) * plan.piece[axis], plan.space[axis].length)};
        };
        const auto meet = [&](Range first, Range second) {
            for (int own = 0; own < output.rank(); ++own) {
                const Reach reach = output.reach(own);
                if (reach.axis() != static_cast<int>(axis)) continue;
                const Range a = reach(first, (*output.shape)[own]);
                const Range b = reach(second, (*output.shape)[own]);
                const bool repeats = (*output.strides)[own] == 0 && a.size() > 0 && b.size() > 0;
                if (!repeats && std::max(a.begin, b.begin) >= std::min(a.end, b.end)) return false;
            }
            return true;
        };
        for (std::int64_t second = 1; second < plan.pieces_along(axis); ++second) {
            for (std::int64_t first = 0; first < second; ++first) {
                if (meet(piece(first), piece(second))) return Overlap{axis, piece(first), piece(second)};
            }
        }
    }
    return std::nullopt;
}

}  // namespace tilegrad::detail
