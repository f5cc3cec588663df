// Runs a chain of maps inside the blocks of another kernel. That kernel keeps its plan, and so the order of its
// sums.
#include <algorithm>
#include <optional>

#include "tilegrad/backends/cpu/map/chain_runner.hpp"
#include "tilegrad/backends/cpu/tiles/epilogue.hpp"
#include "tilegrad/backends/cpu/tiles/execute.hpp"
#include "tilegrad/backends/cpu/tiles/planned_kernel.hpp"
#include "tilegrad/framework/memory.hpp"
#include "tilegrad/framework/strided_loop.hpp"

namespace tilegrad::detail {

/// A chain that starts anew after fewer elements is slower than one with a launch of its own.
constexpr std::int64_t least_run = 64;

/// A box of a dense tensor, as runs of consecutive elements.
struct BoxRuns {
    Shape shape;  ///< Its last axis is one run.
    Ints strides;

    BoxRuns(Shape box, Ints steps) : shape(std::move(box)), strides(std::move(steps)) {
        join_axes(memory_order(shape, strides), shape, {&strides, 1});
        if (strides.back() == 1) return;
        shape.push_back(1);
        strides.push_back(1);
    }
};

/// How the blocks of a plan share out one operand.
struct OperandPartition {
    Shape largest_box;
    /// The axes of the space that are cut, but along which all blocks have the same box.
    SmallVector<std::size_t> shared_axes;
};

/// Nothing, if different boxes overlap or leave a gap.
static std::optional<OperandPartition> partition_of(const Plan& plan, const Shape& shape, const Box& box) {
    OperandPartition partition{shape, {}};
    SmallVector<int> followers(plan.space.size(), 0);
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
        const Reach reach = box.empty() ? Reach::along(axis) : box[axis];
        if (reach.axis() < 0) continue;
        const std::int64_t piece = plan.piece[reach.axis()];
        const std::int64_t length = plan.space[reach.axis()].length;
        std::int64_t covered = 0;
        partition.largest_box[axis] = 0;
        for (std::int64_t begin = 0; begin < length; begin += piece) {
            const Range range = reach({begin, std::min(begin + piece, length)}, shape[axis]);
            if (range.begin != std::exchange(covered, range.end)) return {};
            partition.largest_box[axis] = std::max(partition.largest_box[axis], range.size());
        }
        if (covered != shape[axis] || (++followers[reach.axis()] > 1 && piece < length)) return {};
    }
    for (std::size_t axis = 0; axis < plan.space.size(); ++axis) {
        if (followers[axis] == 0 && plan.pieces_along(axis) > 1) partition.shared_axes.push_back(axis);
    }
    return partition;
}

class FusedKernel final : public Executable {
public:
    FusedKernel(const PlannedKernel& kernel, const Chain& chain, RecordedLaunch& launch)
        : runner_(chain, launch.operands), place_(chain.place), joint_(chain.joint) {
        const double cost = runner_.cost() * static_cast<double>(chain.count);
        Plan plan = kernel.plan_;
        std::vector<Box> boxes;
        if (place_ == Chain::Place::Alone) {
            plan = make_plan({.name = plan.name, .space = {{chain.count, least_run}}, .cost = runner_.cost()}, {},
                             kernel.device_);
        } else {
            boxes = kernel.boxes_;
            kernel_ = kernel.kernel_;
            own_operands_.assign(launch.operands.begin(), launch.operands.begin() + std::ssize(boxes));
            const Tensor& joint = own_operands_[joint_].tensor;
            partition_ = *partition_of(plan, joint.shape(), boxes[joint_]);
            keeps_joint_ = place_ == Chain::Place::Prologue && chain.values[chain.joint_value].operand < 0;
        }
        chain_scratch_ = round_up(plan.scratch_bytes, memory_alignment);
        plan.scratch_bytes = joint_scratch_ = chain_scratch_ + runner_.scratch_bytes();
        if (keeps_joint_) {
            plan.scratch_bytes +=
                element_count(plan.name, partition_.largest_box) * size_of(own_operands_[joint_].tensor.dtype());
            launch.operands[joint_].tensor = Tensor();
        }
        blocks_.emplace(
            plan, std::move(boxes), [this](const Block& block) { run_block(block); }, kernel.device_,
            cost + (place_ == Chain::Place::Alone ? 0 : kernel.cost_));
        launch.workspace_bytes = workspace_bytes(plan, blocks_->place(own_operands_), kernel.device_);
    }

    void run(std::span<const RecordedOperand> operands, std::byte* workspace,
             std::vector<TileUse>* tiles) override {
        operands_ = operands;
        for (std::size_t i = 0; i < own_operands_.size(); ++i) own_operands_[i].data = operands[i].data;
        // Its views are replaced, but they must be made from some address.
        if (keeps_joint_) own_operands_[joint_].data = workspace;
        blocks_->run(own_operands_, workspace, tiles);
        if (tiles != nullptr) count_chain_bytes(*tiles);
    }

    double cost() const override { return blocks_->cost(); }

private:
    /// Offers the chain to the kernel of one block while it lives.
    class BlockEpilogue final : public Epilogue {
    public:
        BlockEpilogue(const FusedKernel& kernel, std::byte* scratch) : kernel_(kernel), scratch_(scratch) {
            waiting = this;
        }
        BlockEpilogue(const BlockEpilogue&) = delete;
        BlockEpilogue& operator=(const BlockEpilogue&) = delete;
        ~BlockEpilogue() { waiting = nullptr; }

        void run(const Plane& part, std::int64_t rows, std::int64_t columns) const override {
            run_on(part.data, BoxRuns({rows, columns}, {part.row_step, part.column_step}));
        }

        void run_on(const std::byte* start, const BoxRuns& runs) const {
            const RecordedOperand& joint = kernel_.own_operands_[kernel_.joint_];
            const std::int64_t first =
                (start - joint.data) / static_cast<std::int64_t>(size_of(joint.tensor.dtype()));
            for_each_index(runs.shape.data(), static_cast<int>(runs.shape.size()) - 1, [&](const Ints& index) {
                const std::int64_t begin = first + offset_of(index, runs.strides.data());
                kernel_.runner_.run(kernel_.operands_, {begin, begin + runs.shape.back()}, scratch_, nullptr);
            });
        }

    private:
        const FusedKernel& kernel_;
        std::byte* scratch_;
    };

    void run_block(const Block& block) const {
        std::byte* const scratch = block.scratch + chain_scratch_;
        if (place_ == Chain::Place::Alone) return runner_.run(operands_, block.ranges[0], scratch, nullptr);
        const View& box = block.views[joint_];
        const BoxRuns runs({box.shape, box.shape + box.rank}, {box.strides, box.strides + box.rank});
        if (place_ == Chain::Place::Prologue) {
            const std::int64_t first = offset_of(Ints(box.origin, box.origin + box.rank), box.strides);
            SmallVector<View, 10> views(block.views, block.views + own_operands_.size());
            if (keeps_joint_) views[joint_].bytes = block.scratch + joint_scratch_;
            runner_.run(operands_, {first, first + runs.shape.back()}, scratch, views[joint_].bytes);
            return kernel_({block.ranges, views.data(), block.scratch, block.first});
        }
        for (const std::size_t axis : partition_.shared_axes) {
            if (block.ranges[axis].end < blocks_->plan_.space[axis].length) return kernel_(block);
        }
        const BlockEpilogue epilogue(*this, scratch);
        kernel_(block);
        if (Epilogue::take() != nullptr) epilogue.run_on(box.bytes, runs);
    }

    /// The chain's operands are in no box, so each block is given an even share of them.
    void count_chain_bytes(std::vector<TileUse>& tiles) const {
        const auto blocks = static_cast<std::size_t>(blocks_->plan_.chains * blocks_->plan_.stages);
        for (const RecordedOperand& operand : operands_.subspan(own_operands_.size())) {
            std::size_t bytes = size_of(operand.tensor.dtype());
            for (int axis = 0; axis < operand.tensor.rank(); ++axis)
                bytes *= operand.tensor.strides()[axis] == 0 ? 1 : operand.tensor.shape()[axis];
            for (TileUse& tile : tiles) {
                (operand.access == Operand::Access::Read ? tile.bytes_in : tile.bytes_out) +=
                    bytes * tile.blocks / blocks;
            }
        }
    }

    ChainRunner runner_;
    Chain::Place place_;
    std::size_t joint_;
    OperandPartition partition_;
    bool keeps_joint_ = false;  ///< The prologue leaves it in the block's scratch.
    std::size_t chain_scratch_ = 0;
    std::size_t joint_scratch_ = 0;
    Kernel kernel_;
    std::vector<RecordedOperand> own_operands_;  ///< Those of `kernel_`.
    std::optional<PlannedKernel> blocks_;
    std::span<const RecordedOperand> operands_;  ///< Of the run in progress.
};

bool PlannedKernel::can_fuse(Chain::Place place, std::span<const RecordedOperand> operands,
                             std::size_t joint) const {
    // A chain reads its operands where they lie, which an isolated tile cannot.
    if (device_.isolated || place == Chain::Place::Alone) return !device_.isolated;
    const Tensor& x = operands[joint].tensor;
    const std::optional<OperandPartition> partition = partition_of(plan_, x.shape(), boxes_[joint]);
    const auto wanted_tasks = static_cast<std::int64_t>(static_cast<double>(x.numel()) / (2 * min_block_cost));
    if (!partition || plan_.tasks() < std::min<std::int64_t>(device_.workers, wanted_tasks)) return false;
    const BoxRuns runs(partition->largest_box, x.strides());
    if (place == Chain::Place::Prologue) return runs.shape.size() == 1 && partition->shared_axes.empty();
    const auto is_summed = [this](std::size_t axis) { return plan_.space[axis].summed; };
    return plan_.groups == 1 && std::ranges::all_of(partition->shared_axes, is_summed) &&
           runs.shape.back() >= std::min(least_run, x.numel());
}

void PlannedKernel::fuse(const Chain& chain, RecordedLaunch& launch) const {
    launch.executable = std::make_shared<FusedKernel>(*this, chain, launch);
}

}  // namespace tilegrad::detail
