#include "tilegrad/backends/cpu/tiles/plan.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/memory.hpp"

namespace tilegrad {

Range Reach::operator()(Range piece, std::int64_t length) const {
    if (axis_ < 0) return {0, length};
    if (piece.size() == 0) return {};
    Range reach{piece.begin * scale_ + low_, (piece.end - 1) * scale_ + high_ + 1};
    if (table_ != nullptr) {
        reach = table_->reach(piece);
    } else if (divisor_ != 1) {
        reach = {detail::floor_div(reach.begin, divisor_), detail::floor_div(reach.end - 1, divisor_) + 1};
    }
    const std::int64_t begin = std::clamp<std::int64_t>(reach.begin, 0, length);
    return {begin, std::clamp(reach.end, begin, length)};
}

namespace detail {
namespace {

/// Small work is cut into up to this many tasks. Beyond, each further one must have `large_task_cost` to do.
constexpr double usual_host_tasks = 32;
constexpr double large_task_cost = 1 << 18;
constexpr double most_host_tasks = 512;
constexpr double most_isolated_tasks = 1024;
constexpr double min_isolated_block_cost = 4096;
/// Large work on isolated tiles is cut further, into up to this many tasks: two for each tile of a Mk2.
constexpr double most_spread_tasks = 3072;
constexpr std::int64_t most_groups = 128;
/// Adding up partial sums may take this share of the work's time, and four times as much to get two groups at all.
constexpr double partial_sum_share = 1.0 / 32;

bool follows(const Placed& operand, std::size_t space_axis) {
    for (int axis = 0; axis < operand.rank(); ++axis) {
        if (operand.reach(axis).axis() == static_cast<int>(space_axis)) return true;
    }
    return false;
}

bool fills_one_run(const Placed& operand, std::int64_t elements) {
    std::int64_t span = 1;
    for (int axis = 0; axis < operand.rank(); ++axis)
        span += ((*operand.shape)[axis] - 1) * (*operand.strides)[axis];
    return span == elements;
}

class Planner {
public:
    Planner(const Work& work, Placement operands, const DeviceOptions& device, Plan& plan, double cost)
        : work_(work), operands_(operands), device_(device), plan_(plan), cost_(cost) {}

    void cut() {
        const double tasks = device_.isolated
                                 ? std::min(cost_ / min_isolated_block_cost, most_isolated_tasks)
                                 : std::min(cost_ / min_block_cost,
                                            std::clamp(cost_ / large_task_cost, usual_host_tasks, most_host_tasks));
        wanted_tasks_ = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(std::max(tasks, 1.0))));
        group_limit_ = find_group_limit();
        cut_for_balance();
        cut_for_memory(&Axis::grain);
        if (device_.isolated) {
            cut_for_memory(&Axis::unit);
            const std::size_t needed = footprint();
            require(needed <= device_.tile_memory, work_.name,
                    "its smallest block needs {} bytes, but a tile has {}; raise tile_memory", needed,
                    device_.tile_memory);
        }
        count_blocks();
        if (spreads()) spread();
        require_one_writer();
    }

    /// Counts the blocks of the pieces that the plan has.
    void keep_pieces(std::int64_t groups) {
        wanted_tasks_ = max_elements;
        group_limit_ = std::min(groups, find_group_limit());
        count_blocks();
    }

private:
    /// Whether the work is large enough for all the tiles of an IPU.
    bool spreads() const { return device_.isolated && cost_ >= most_isolated_tasks * min_isolated_block_cost; }

    /// How many groups of stages may run side by side.
    std::int64_t find_group_limit() const {
        double summed_elements = 0;
        double read_elements = 0;
        for (const Placed& operand : operands_) {
            if (operand.defined && operand.access == Operand::Access::Read && spreads())
                read_elements += static_cast<double>(element_count(work_.name, *operand.shape));
            if (!operand.defined || operand.access == Operand::Access::Read) continue;
            if (operand.access == Operand::Access::Sum) {
                const std::int64_t elements = element_count(work_.name, *operand.shape);
                if (!fills_one_run(operand, elements)) return 1;
                summed_elements += static_cast<double>(elements);
                continue;
            }
            for (std::size_t axis = 0; axis < plan_.space.size(); ++axis) {
                if (plan_.space[axis].summed && !follows(operand, axis)) return 1;
            }
        }
        // Where tiles would be idle, the partial sums may take as much memory as the inputs.
        const double affordable =
            std::max(cost_ * partial_sum_share, read_elements) / std::max(summed_elements, 1.0);
        return static_cast<std::int64_t>(std::bit_floor(
            static_cast<std::uint64_t>(std::clamp<double>(affordable, affordable >= 0.25 ? 2 : 1, most_groups))));
    }

    void count_blocks() {
        plan_.chains = 1;
        plan_.stages = 1;
        for (std::size_t axis = 0; axis < plan_.space.size(); ++axis) {
            (plan_.space[axis].summed ? plan_.stages : plan_.chains) *= plan_.pieces_along(axis);
        }
        plan_.groups = std::min({plan_.stages, group_limit_, ceil_div(wanted_tasks_, plan_.chains)});
    }

    /// Cuts `axis` into at most `count` pieces of equal length, a multiple of `step`.
    void divide(std::size_t axis, std::int64_t count, std::int64_t step) {
        const Axis& along = plan_.space[axis];
        step = round_up(std::max<std::int64_t>(step, 1), std::max<std::int64_t>(along.unit, 1));
        plan_.piece[axis] = std::min(round_up(ceil_div(along.length, count), step), along.length);
    }

    void cut_for_balance() {
        for (std::size_t axis = 0; axis < plan_.space.size(); ++axis) {
            count_blocks();
            if (2 * plan_.tasks() > wanted_tasks_) return;
            std::int64_t count = ceil_div(wanted_tasks_, plan_.tasks());
            if (plan_.space[axis].summed) count = std::min(count, ceil_div(group_limit_, plan_.stages));
            divide(axis, count, plan_.space[axis].grain);
        }
    }

    /// Cuts the axes that are not summed down to their units, if tiles would be idle. No sum changes its order.
    void spread() {
        const auto wanted = static_cast<std::int64_t>(std::min(cost_ / min_isolated_block_cost, most_spread_tasks));
        const Plan before = plan_;
        for (std::size_t axis = 0; axis < plan_.space.size() && plan_.tasks() < wanted; ++axis) {
            const Axis& along = plan_.space[axis];
            if (along.summed || !has_own_outputs(axis)) continue;
            const std::int64_t pieces = plan_.pieces_along(axis);
            divide(axis, pieces * ceil_div(wanted, plan_.tasks()), along.unit);
            plan_.chains = plan_.chains / pieces * plan_.pieces_along(axis);
        }
        // Other edges can widen a reach.
        if (plan_.piece != before.piece && footprint() > device_.tile_memory) plan_ = before;
    }

    bool has_own_outputs(std::size_t axis) const {
        return std::ranges::all_of(operands_, [axis](const Placed& operand) {
            return !operand.defined || operand.access == Operand::Access::Read || follows(operand, axis);
        });
    }

    /// Shortens the pieces, axis after axis, until a block fits.
    void cut_for_memory(std::int64_t Axis::* step) {
        for (std::size_t axis = 0; axis < plan_.space.size() && !is_small_enough(); ++axis) {
            const Axis& along = plan_.space[axis];
            if (plan_.piece[axis] <= along.*step) continue;
            std::int64_t too_few = plan_.pieces_along(axis);
            const std::int64_t most = ceil_div(along.length, std::max<std::int64_t>(along.*step, 1));
            const auto is_enough = [&](std::int64_t count) {
                divide(axis, count, along.*step);
                return is_small_enough();
            };
            std::int64_t enough = std::min(2 * too_few, most);
            while (enough < most && !is_enough(enough)) too_few = std::exchange(enough, std::min(2 * enough, most));
            while (enough - too_few > 1 + enough / 8) {
                const std::int64_t middle = (too_few + enough) / 2;
                (is_enough(middle) ? enough : too_few) = middle;
            }
            divide(axis, enough, along.*step);
        }
    }

    bool is_small_enough() const {
        if (!device_.isolated) {
            // Here tile memory is only a cache, which tiny blocks would not make up for.
            double block_cost = work_.cost;
            for (const std::int64_t length : plan_.piece) block_cost *= static_cast<double>(length);
            if (block_cost < min_block_cost) return true;
        }
        return footprint() <= device_.tile_memory;
    }

    /// The most positions that a block touches along one axis of an operand.
    std::int64_t widest_reach(const Reach& reach, std::int64_t length) const {
        if (reach.axis() < 0) return length;
        const std::int64_t piece = plan_.piece[reach.axis()];
        const std::int64_t end = plan_.space[reach.axis()].length;
        const std::int64_t count = plan_.pieces_along(reach.axis());
        const auto width = [&](std::int64_t i) {
            return reach({i * piece, std::min((i + 1) * piece, end)}, length).size();
        };
        if (!device_.isolated) return width((count - 1) / 2);
        std::int64_t widest = 0;
        for (std::int64_t i = 0; i < count; ++i) widest = std::max(widest, width(i));
        return widest;
    }

    std::size_t footprint() const {
        std::size_t bytes = work_.scratch ? round_up(work_.scratch(plan_.piece), memory_alignment) : 0;
        for (const Placed& operand : operands_) {
            if (!operand.defined) continue;
            std::int64_t elements = 1;
            for (int axis = 0; axis < operand.rank(); ++axis) {
                const std::int64_t width = widest_reach(operand.reach(axis), (*operand.shape)[axis]);
                elements *= (*operand.strides)[axis] == 0 ? std::min<std::int64_t>(width, 1) : width;
            }
            bytes += round_up(elements * size_of(operand.dtype), memory_alignment);
        }
        return bytes;
    }

    void require_one_writer() const {
        for (std::size_t axis = 0; axis < plan_.space.size(); ++axis) {
            if (plan_.space[axis].summed || plan_.pieces_along(axis) == 1) continue;
            for (std::size_t i = 0; i < operands_.size(); ++i) {
                const Placed& operand = operands_[i];
                require(
                    !operand.defined || operand.access == Operand::Access::Read || follows(operand, axis),
                    work_.name,
                    "all blocks along axis {} of the space write the same box of operand {}; expected the box to "
                    "follow that axis, or the axis to be summed or whole",
                    axis, i);
            }
        }
    }

    const Work& work_;
    Placement operands_;
    const DeviceOptions& device_;
    Plan& plan_;
    double cost_;
    std::int64_t wanted_tasks_ = 1;
    std::int64_t group_limit_ = 1;
};

}  // namespace

Plan make_plan(const Work& work, Placement operands, const DeviceOptions& device) {
    Plan plan{.name = work.name, .space = work.space};
    double cost = work.cost;
    for (const Axis& axis : work.space) {
        plan.piece.push_back(axis.length);
        cost *= static_cast<double>(std::max<std::int64_t>(axis.length, 1));
        if (axis.length == 0 && !axis.summed) plan.chains = 0;
    }
    if (plan.chains == 0) return plan;
    if (device.isolated || cost >= 2 * min_block_cost) Planner(work, operands, device, plan, cost).cut();
    if (work.scratch) plan.scratch_bytes = work.scratch(plan.piece);
    return plan;
}

Plan plan_with_pieces(const Work& work, Placement operands, const Shape& piece, std::int64_t groups) {
    Plan plan{.name = work.name, .space = work.space, .piece = piece};
    Planner(work, operands, {}, plan, std::numeric_limits<double>::max()).keep_pieces(groups);
    if (work.scratch) plan.scratch_bytes = work.scratch(piece);
    return plan;
}

}  // namespace detail
}  // namespace tilegrad
