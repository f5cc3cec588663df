// One GPU: its copies of storages, its compiled kernels, and the faults that those report.
#pragma once

#include <string>
#include <thread>
#include <unordered_map>

#include "tilegrad/backends/gpu/runtime/memory_pool.hpp"
#include "tilegrad/framework/device/residency.hpp"
#include "tilegrad/framework/record/call_record.hpp"

namespace tilegrad::detail::gpu {

/// A kernel or a library call, with all its arguments but the operands.
struct Step {
    void* kernel = nullptr;
    std::int64_t groups = 0;
    int group_size = 0;
    SmallVector<std::int64_t, 64> values;
    bool sees_faults = false;     ///< It takes the fault record after its operands,
    bool reports_faults = false;  ///< and may write it.
    const LibraryCall* library_call = nullptr;
};

/// Bad input that only a kernel can find.
struct Fault {
    enum class Kind : std::uint8_t { Index, Label, Check };

    Kind kind;
    std::string op;
    std::string message;  ///< Of a check.

    friend bool operator==(const Fault&, const Fault&) = default;
};

using Addresses = SmallVector<Address, 16>;
using Operands = std::span<const RecordedOperand>;

/// It must outlive every storage that has been on it. Any thread may use it.
class Gpu {
public:
    Gpu(std::string name, std::unique_ptr<Driver> driver);

    const std::string& name() const { return name_; }
    bool has_float64() const { return has_float64_; }
    bool has_library() const { return driver_->has_library(); }

    /// Calls `work` with the driver, and turns its failure into an Error in the name of `op`.
    auto with_driver(std::string_view op, const auto& work) {
        const std::scoped_lock lock(gpu_mutex());
        try {
            return work(*driver_);
        } catch (const DriverError& error) {
            fail_on(op, error);
        }
    }

    /// The kernel for `key`. `source` gives its text the first time.
    void* kernel(std::string_view op, const std::string& key, std::string_view name,
                 const std::function<std::string()>& source);
    /// The number by which a kernel reports `fault`.
    std::int64_t fault_number(const Fault& fault);

    /// Queues `step`, or hands it to the recorder.
    void submit(std::string_view op, const Step& step, std::vector<RecordedOperand> operands);
    /// Queues `step`. With `seconds`, it waits, and gives the time that the GPU took.
    void run(std::string_view op, const Step& step, Operands operands, double* seconds = nullptr);
    /// Waits for the queue, and throws the first fault that this thread's kernels have reported since the last
    /// time.
    void wait();
    void release_cached_memory();

    // The parts of `run`, for a caller inside `with_driver`.

    /// Gives the operands memory here, with their values where those are needed.
    Addresses locate(const Step& step, Operands operands);
    void enqueue(const Step& step, std::span<const Address> addresses);
    /// Has the next download look at this thread's fault record.
    void expect_faults() { own_faults().may_be_set = true; }
    /// Notes that the outputs are newest here.
    void note_written(std::string_view op, Operands operands);

private:
    class Copy;

    /// Each thread has its own, so that it is not blamed for another's input.
    struct FaultRecord {
        Memory memory = nullptr;
        bool may_be_set = false;
    };

    [[noreturn]] void fail_on(std::string_view op, const DriverError& error) const;
    Copy& copy_of(Storage& storage);
    void download(const Copy& copy, const Storage& storage);
    FaultRecord& own_faults() { return fault_records_[std::this_thread::get_id()]; }
    Memory fault_memory();
    void throw_reported_fault(FaultRecord& record);

    std::string name_;
    std::unique_ptr<Driver> driver_;
    bool has_float64_;
    MemoryPool pool_;
    std::unordered_map<std::string, void*> kernels_;
    std::vector<Fault> faults_;
    std::unordered_map<std::thread::id, FaultRecord> fault_records_;
    std::string last_op_ = "gpu";  ///< It answers for a failure that shows only when the queue is awaited.
};

}  // namespace tilegrad::detail::gpu
