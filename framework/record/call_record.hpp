// The record of a call. A captured program keeps it, the optimizer's queue puts it off, and the profiler reads it.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tilegrad/framework/primitives/backend.hpp"
#include "tilegrad/framework/record/call_site.hpp"
#include "tilegrad/framework/record/chain.hpp"

namespace tilegrad::detail {

/// What one tile did in one launch.
struct TileUse {
    std::chrono::steady_clock::time_point begin;
    std::chrono::steady_clock::time_point end;
    int worker = 0;
    std::int64_t blocks = 0;
    std::size_t bytes_in = 0;    ///< Of the boxes read, which an isolated tile has copied in.
    std::size_t bytes_out = 0;   ///< Of the boxes written.
    std::size_t peak_bytes = 0;  ///< The boxes and scratch of its largest block.
};

/// An operand of a recorded call or launch.
struct RecordedOperand {
    RecordedOperand(const Tensor& x, Operand::Access use)
        : tensor(x),
          access(use),
          data(x.defined() ? x.body().data : nullptr),
          storage(x.defined() ? x.body().storage : nullptr) {}

    /// In a trace it has only the dtype, shape and strides, and no storage.
    Tensor tensor;
    Operand::Access access;
    std::byte* data;            ///< Where the next run finds the first element,
    Storage* storage;           ///< and in which storage.
    std::size_t buffer = 0;     ///< In a trace: which of its buffers holds the data,
    std::ptrdiff_t offset = 0;  ///< and from which byte on.
};

struct RecordedLaunch;

/// Gathers launches for a GPU, which can queue a run of them that it has seen before as one.
class LaunchBatch {
public:
    virtual ~LaunchBatch() = default;
    /// Runs a launch on the host at once, and leaves one on a GPU to `flush` where nothing can tell.
    virtual void run(RecordedLaunch& launch) = 0;
    /// Queues what has been gathered.
    virtual void flush() = 0;
};

/// A kernel that a back end has planned. It can be run again, on operands that lie elsewhere.
class Executable {
public:
    virtual ~Executable() = default;
    /// Allocates nothing, unless it is asked to list the `tiles` that had work.
    virtual void run(std::span<const RecordedOperand> operands, std::byte* workspace,
                     std::vector<TileUse>* tiles) = 0;
    /// If so, its one "tile" has the time that the GPU took.
    virtual bool is_on_gpu() const { return false; }
    /// Its time, in copies of one float, or 0 if that is not known.
    virtual double cost() const { return 0; }

    /// Whether `fuse` takes a chain at that place. `joint` is one of its `operands`, and dense.
    virtual bool can_fuse(Chain::Place /*place*/, std::span<const RecordedOperand> /*operands*/,
                          std::size_t /*joint*/) const {
        return false;
    }
    /// Gives `launch` a kernel that runs `chain` too, and the size of its workspace. The launch's operands are this
    /// kernel's, unless the chain is alone, and then the chain's.
    virtual void fuse(const Chain& /*chain*/, RecordedLaunch& /*launch*/) const {}
};

/// One of the kernels that a back end has made of a call.
struct RecordedLaunch {
    /// Runs the kernel, with its operands where it needs them.
    void run(std::vector<TileUse>* used_tiles = nullptr);

    std::shared_ptr<Executable> executable;
    std::vector<RecordedOperand> operands;
    std::size_t workspace_bytes = 0;
    std::byte* workspace = nullptr;   ///< Whoever keeps the record provides it.
    bool may_write_in_place = false;  ///< As `KernelPromise::InPlace`.

    // Of the last run that a recorder watched.
    std::chrono::steady_clock::time_point begin;
    std::chrono::steady_clock::time_point end;
    std::vector<TileUse> tiles;
    std::size_t live_bytes = 0;  ///< The memory in use as it ended.
};

/// It is defined in backends/gpu/.
std::unique_ptr<LaunchBatch> new_launch_batch();

/// A call that owns its description, with the kernels that compute it.
struct RecordedCall {
    explicit RecordedCall(const Call& call);

    /// Runs the launches, and shows the call to the recorders that watch.
    void run();

    std::string name;
    Primitive primitive;
    std::vector<RecordedOperand> operands;  ///< The inputs, which are read, then the outputs.
    std::vector<RecordedLaunch> launches;
    CallSite site = call_site;
    std::optional<Device> device;  ///< Only a trace notes it.
};

/// Is given the calls that this thread submits while it lives. Those that a back end submits are part of the call
/// that it is running. Recorders nest.
class CallRecorder {
public:
    enum class Mode {
        Watch,    ///< It is shown each call that has run a kernel.
        Queue,    ///< It takes calls before they run. Small ones may come without launches, to be submitted again.
        Capture,  ///< It takes calls before they run, all with their launches, and even from a queue inside it.
        Paused,   ///< It is given nothing for now.
    };

    CallRecorder(const CallRecorder&) = delete;
    CallRecorder& operator=(const CallRecorder&) = delete;

    /// One that defers calls may move from `call`.
    virtual void record(RecordedCall& call) = 0;

    Mode mode() const { return mode_; }
    CallRecorder* outer() const { return outer_; }

protected:
    explicit CallRecorder(Mode mode);
    ~CallRecorder() { stop(); }

    /// It is given no more calls.
    void stop();
    void set_mode(Mode mode) { mode_ = mode; }

private:
    Mode mode_;
    CallRecorder* outer_;
};

inline constinit thread_local CallRecorder* innermost_recorder = nullptr;

inline bool is_recording() { return innermost_recorder != nullptr; }
/// Whether a recorder takes this thread's calls before they run.
bool is_deferring();

/// What `submit` does while `is_recording()`.
void record_call(const Call& call, const Backend& backend);
/// Adds a kernel to the call that is being recorded. It runs now, unless `is_deferring()`.
void record_launch(RecordedLaunch launch);

}  // namespace tilegrad::detail
