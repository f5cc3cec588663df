#include "tilegrad/backends/cpu/tiles/execute.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <limits>
#include <vector>

#include "tilegrad/backends/cpu/tiles/isolation.hpp"
#include "tilegrad/backends/cpu/tiles/thread_pool.hpp"
#include "tilegrad/framework/memory.hpp"
#include "tilegrad/framework/record/call_record.hpp"

namespace tilegrad::detail {
namespace {

using Clock = std::chrono::steady_clock;

int tiles_used(const Plan& plan, const DeviceOptions& device) {
    return static_cast<int>(std::min<std::int64_t>(plan.tasks(), device.tiles));
}

int workers_used(const Plan& plan, const DeviceOptions& device) {
    return std::min(tiles_used(plan, device), device.workers);
}

std::size_t scratch_per_worker(const Plan& plan, Placement operands, const DeviceOptions& device) {
    return device.isolated ? isolation_bytes(plan, operands, device)
                           : round_up(plan.scratch_bytes, memory_alignment);
}

/// The next tile of one worker's run.
struct alignas(memory_alignment) Cursor {
    int next;
};

std::size_t cursor_bytes(int workers) { return workers > 1 ? workers * sizeof(Cursor) : 0; }

/// The bytes of one group's partial sums for `operand`.
std::size_t partial_bytes(const Placed& operand) {
    if (!operand.defined || operand.access != Operand::Access::Sum) return 0;
    return round_up(element_count("sum", *operand.shape) * size_of(operand.dtype), memory_alignment);
}

template <class T>
void add_run(std::byte* total, const std::byte* part, Range run) {
    for (auto i = run.begin; i < run.end; ++i)
        reinterpret_cast<T*>(total)[i] += reinterpret_cast<const T*>(part)[i];
}

/// One run of a plan.
class Execution {
public:
    Execution(const Plan& plan, Placement operands, const Kernel& kernel, const DeviceOptions& device,
              std::byte* workspace, TileUse* uses)
        : plan_(plan),
          operands_(operands),
          kernel_(kernel),
          device_(device),
          tiles_(tiles_used(plan, device)),
          workers_(workers_used(plan, device)),
          scratch_step_(scratch_per_worker(plan, operands, device)),
          cursors_(reinterpret_cast<Cursor*>(workspace)),
          scratch_(workspace + cursor_bytes(workers_)),
          partials_(scratch_ + workers_ * scratch_step_),
          uses_(uses) {}

    void run() const {
        // For one block, the divisions that deal tasks to tiles would take longer than a small kernel.
        if (plan_.chains == 1 && plan_.stages == 1 && uses_ == nullptr)
            return run_block(ranges_of(0, 0), 0, true, 0, nullptr);
        if (workers_ > 1) {
            run_on_workers();
        } else {
            for (int tile = 0; tile < tiles_; ++tile) run_tile(tile, 0);
        }
        finish_sums();
    }

    void run_backwards() const {
        for (int tile = tiles_; tile-- > 0;) run_tile(tile, 0);
        finish_sums();
    }

private:
    void finish_sums() const {
        for (std::size_t i = 0; i < operands_.size() && plan_.groups > 1; ++i) {
            if (partial_bytes(operands_[i]) > 0) add_partials(i);
        }
    }

    /// Each worker starts on a run of tiles of its own, so that it meets the data that it wrote in the op before.
    void run_on_workers() const {
        const auto first_tile = [&](int worker) {
            return static_cast<int>(std::int64_t{tiles_} * worker / workers_);
        };
        for (int worker = 0; worker < workers_; ++worker) new (cursors_ + worker) Cursor{first_tile(worker)};
        std::atomic<bool> failed = false;
        std::exception_ptr failure;
        share_work(workers_, [&](int worker) {
            try {
                for (int turn = 0; turn < workers_; ++turn) {
                    const int owner = (worker + turn) % workers_;
                    const std::atomic_ref next(cursors_[owner].next);
                    for (int tile = next++; tile < first_tile(owner + 1) && !failed; tile = next++) {
                        run_tile(tile, worker);
                    }
                }
            } catch (...) {
                if (!failed.exchange(true)) failure = std::current_exception();
            }
        });
        if (failure) std::rethrow_exception(failure);
    }

    void run_tile(int tile, int worker) const {
        TileUse* use = uses_ == nullptr ? nullptr : uses_ + tile;
        if (use != nullptr) *use = {.begin = Clock::now(), .worker = worker};
        const std::int64_t tasks = plan_.tasks();
        for (std::int64_t task = tasks * tile / tiles_; task < tasks * (tile + 1) / tiles_; ++task) {
            const std::int64_t group = task / plan_.chains;
            const std::int64_t first = plan_.stages * group / plan_.groups;
            for (std::int64_t stage = first; stage < plan_.stages * (group + 1) / plan_.groups; ++stage) {
                run_block(ranges_of(task % plan_.chains, stage), group, stage == first, worker, use);
            }
        }
        if (use != nullptr) use->end = Clock::now();
    }

    SmallVector<Range, 8> ranges_of(std::int64_t chain, std::int64_t stage) const {
        SmallVector<Range, 8> ranges(plan_.space.size());
        for (std::size_t axis = ranges.size(); axis-- > 0;) {
            std::int64_t begin = 0;
            if (const std::int64_t count = plan_.pieces_along(axis); count > 1) {
                std::int64_t& number = plan_.space[axis].summed ? stage : chain;
                begin = number % count * plan_.piece[axis];
                number /= count;
            }
            ranges[axis] = {begin, std::min(begin + plan_.piece[axis], plan_.space[axis].length)};
        }
        return ranges;
    }

    void run_block(const SmallVector<Range, 8>& ranges, std::int64_t group, bool first, int worker,
                   TileUse* use) const {
        std::size_t axis_count = 0;
        for (const Placed& operand : operands_) axis_count += operand.rank();
        SmallVector<std::int64_t, 96> numbers;
        numbers.reserve(2 * axis_count);
        std::int64_t* next_number = numbers.data();
        SmallVector<View, 10> views;
        for (std::size_t i = 0; i < operands_.size(); ++i) {
            const Placed& operand = operands_[i];
            const int rank = operand.rank();
            std::int64_t* origin = std::exchange(next_number, next_number + 2 * rank);
            std::int64_t* shape = origin + rank;
            std::int64_t offset = 0;
            for (int axis = 0; axis < rank; ++axis) {
                const Reach reach = operand.reach(axis);
                const Range range =
                    reach(reach.axis() < 0 ? Range{} : ranges[reach.axis()], (*operand.shape)[axis]);
                origin[axis] = range.begin;
                shape[axis] = range.size();
                offset += range.begin * (*operand.strides)[axis];
            }
            std::byte* base =
                group > 0 && operand.access == Operand::Access::Sum ? partial(i, group) : operand.data;
            views.push_back(operand.defined
                                ? View{base + offset * static_cast<std::int64_t>(size_of(operand.dtype)),
                                       operand.dtype, rank, origin, shape, operand.strides->data()}
                                : View{});
        }
        const Block block{ranges.data(), views.data(), scratch_ + worker * scratch_step_, first};
        if (use != nullptr) count_bytes(block, *use);
        device_.isolated ? run_isolated(plan_, operands_, block, kernel_) : kernel_(block);
    }

    void count_bytes(const Block& block, TileUse& use) const {
        std::size_t held = round_up(plan_.scratch_bytes, memory_alignment);
        for (std::size_t i = 0; i < operands_.size(); ++i) {
            const std::size_t bytes = operands_[i].defined ? box_bytes(block.views[i]) : 0;
            held += round_up(bytes, memory_alignment);
            if (is_copied_in(operands_[i].access, block.first)) use.bytes_in += bytes;
            if (operands_[i].access != Operand::Access::Read) use.bytes_out += bytes;
        }
        use.peak_bytes = std::max(use.peak_bytes, held);
        ++use.blocks;
    }

    /// Group 0 sums into the tensor itself.
    std::byte* partial(std::size_t operand, std::int64_t group) const {
        std::byte* place = partials_;
        for (std::size_t i = 0; i < operand; ++i) place += (plan_.groups - 1) * partial_bytes(operands_[i]);
        return place + (group - 1) * partial_bytes(operands_[operand]);
    }

    void add_partials(std::size_t position) const {
        constexpr std::int64_t run_length = 2048;
        const Placed& operand = operands_[position];
        const std::int64_t count = element_count(plan_.name, *operand.shape);
        const auto add = operand.dtype == DType::Float32   ? add_run<float>
                         : operand.dtype == DType::Float64 ? add_run<double>
                                                           : add_run<std::uint64_t>;
        std::atomic<std::int64_t> next = 0;
        share_work(count > 2 * run_length ? workers_ : 1, [&](int /*worker*/) {
            for (std::int64_t begin = 0; (begin = next.fetch_add(run_length)) < count;) {
                for (std::int64_t group = 1; group < plan_.groups; ++group) {
                    add(operand.data, partial(position, group), {begin, std::min(begin + run_length, count)});
                }
            }
        });
    }

    const Plan& plan_;
    Placement operands_;
    const Kernel& kernel_;
    const DeviceOptions& device_;
    int tiles_;
    int workers_;
    std::size_t scratch_step_;
    Cursor* cursors_;
    std::byte* scratch_;
    std::byte* partials_;
    TileUse* uses_;
};

}  // namespace

std::size_t workspace_bytes(const Plan& plan, Placement operands, const DeviceOptions& device) {
    const int workers = workers_used(plan, device);
    std::size_t bytes = cursor_bytes(workers) + workers * scratch_per_worker(plan, operands, device);
    if (plan.groups > 1) {
        for (const Placed& operand : operands) bytes += (plan.groups - 1) * partial_bytes(operand);
    }
    return bytes;
}

void execute(const Plan& plan, Placement operands, const Kernel& kernel, const DeviceOptions& device,
             std::byte* workspace, std::vector<TileUse>* tiles) {
    if (plan.tasks() == 0) return;
    if (tiles != nullptr) tiles->resize(tiles_used(plan, device));
    Execution(plan, operands, kernel, device, workspace, tiles != nullptr ? tiles->data() : nullptr).run();
}

void execute_in_turn(Plan plan, Placement operands, const Kernel& kernel, bool backwards) {
    plan.scratch_bytes = 0;
    const DeviceOptions device{.tiles = std::numeric_limits<int>::max(), .workers = 1};
    const std::size_t bytes = workspace_bytes(plan, operands, device);
    const Buffer workspace(bytes);
    // A partial sum that no block writes shows as NaN.
    std::fill_n(workspace.data(), bytes, std::byte{0xFF});
    const Execution execution(plan, operands, kernel, device, workspace.data(), nullptr);
    backwards ? execution.run_backwards() : execution.run();
}

}  // namespace tilegrad::detail
