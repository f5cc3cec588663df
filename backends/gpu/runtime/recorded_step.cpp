// Running recorded steps: one by one, or as the graphs of a Program.
#include "tilegrad/backends/gpu/runtime/recorded_step.hpp"

#include <algorithm>
#include <list>

namespace tilegrad::detail {
namespace gpu {
namespace {

/// A graph holds its addresses. A program's inputs and outputs move, but the allocator soon repeats itself, so a
/// run of steps becomes a graph when it comes with the same addresses for the second time.
class GraphBatch final : public LaunchBatch {
public:
    void run(RecordedLaunch& launch) override {
        try {
            gather(launch);
        } catch (...) {
            // The outputs of the gathered steps already count as written.
            flush();
            throw;
        }
    }

    void flush() override {
        if (pending_.steps.empty()) return;
        struct Clears {
            GraphBatch& batch;
            ~Clears() {
                batch.pending_.steps.clear();
                batch.pending_.addresses.clear();
                batch.storages_.clear();
            }
        } const at_end{*this};
        const RecordedStep& last = *pending_.steps.back().first;
        last.gpu.with_driver(last.op, [&](Driver& driver) {
            const auto reports_faults = [](const auto& own) { return own.first->step.reports_faults; };
            if (std::ranges::any_of(pending_.steps, reports_faults)) last.gpu.expect_faults();
            enqueue_pending(driver);
        });
    }

private:
    static constexpr std::size_t most_kept = 64;

    struct Steps {
        std::vector<std::pair<const RecordedStep*, std::size_t>> steps;  ///< With the number of its addresses.
        std::vector<Address> addresses;

        friend bool operator==(const Steps&, const Steps&) = default;
    };

    struct Seen {
        Steps steps;
        std::function<void()> graph;
    };

    void gather(RecordedLaunch& launch) {
        const auto any_storage = [&](const auto& holds) {
            return std::ranges::any_of(launch.operands, [&](const RecordedOperand& operand) {
                return operand.storage != nullptr && holds(operand.storage);
            });
        };
        if (!launch.executable->is_on_gpu()) {
            if (any_storage([this](const Storage* own) { return std::ranges::count(storages_, own) > 0; })) flush();
            return launch.run();
        }
        const auto& recorded = static_cast<const RecordedStep&>(*launch.executable);
        const bool moves_values = any_storage([](const Storage* own) { return own->stays_on_host(); });
        if (moves_values || (!pending_.steps.empty() && &pending_.steps.back().first->gpu != &recorded.gpu))
            flush();
        if (moves_values) return launch.run();
        recorded.gpu.with_driver(recorded.op, [&](Driver& /*driver*/) {
            const Addresses addresses = recorded.gpu.locate(recorded.step, launch.operands);
            for (const RecordedOperand& operand : launch.operands) {
                if (storages_.empty() || storages_.back() != operand.storage) storages_.push_back(operand.storage);
            }
            pending_.addresses.insert(pending_.addresses.end(), addresses.begin(), addresses.end());
            pending_.steps.emplace_back(&recorded, addresses.size());
            recorded.gpu.note_written(recorded.op, launch.operands);
        });
    }

    void enqueue_pending(Driver& driver) {
        const auto one_by_one = [this] {
            const Address* next = pending_.addresses.data();
            for (const auto& [recorded, count] : pending_.steps) {
                recorded->gpu.enqueue(recorded->step, {next, count});
                next += count;
            }
        };
        const auto seen = std::ranges::find(seen_, pending_, &Seen::steps);
        if (seen == seen_.end()) {
            one_by_one();
            if (seen_.size() == most_kept) seen_.pop_back();
            seen_.push_front({pending_, {}});
            return;
        }
        seen_.splice(seen_.begin(), seen_, seen);
        if (!seen->graph) seen->graph = driver.capture(one_by_one);
        seen->graph ? seen->graph() : one_by_one();
    }

    Steps pending_;
    std::vector<const Storage*> storages_;  ///< Those that the pending steps touch.
    std::list<Seen> seen_;                  ///< The latest first.
};

}  // namespace

void RecordedStep::run(Operands operands, std::byte* /*workspace*/, std::vector<TileUse>* tiles) {
    if (tiles == nullptr) return gpu.run(op, step, operands);
    using Clock = std::chrono::steady_clock;
    double seconds = 0;
    gpu.run(op, step, operands, &seconds);
    TileUse use{.end = Clock::now(), .blocks = step.groups};
    use.begin = use.end - std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
    for (const RecordedOperand& operand : operands) {
        (operand.access == Operand::Access::Read ? use.bytes_in : use.bytes_out) +=
            operand.tensor.numel() * size_of(operand.tensor.dtype());
    }
    tiles->assign(1, use);
}

}  // namespace gpu

std::unique_ptr<LaunchBatch> new_launch_batch() { return std::make_unique<gpu::GraphBatch>(); }

}  // namespace tilegrad::detail
