// Noting a thread's calls instead of running them, so that they can be replayed.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "tilegrad/framework/record/call_record.hpp"

namespace tilegrad::detail {

/// One storage that a trace has met.
struct TracedBuffer {
    enum class Origin {
        Outside,  ///< Older than the trace, or a caller's memory.
        Kernels,  ///< Made during the trace, and filled by kernels alone.
        Host,     ///< Made during the trace, with values that the host gave it.
    };

    Origin origin;
    std::size_t bytes;
    Storage* storage;  ///< Null once it has been freed.
    Tensor kept;       ///< Holds the data, unless kernels fill it.
    bool is_input = false;
    bool is_used = false;
    bool is_written = false;
    std::size_t first_call = 0;
};

/// Host state that the kernels of a trace depend on.
struct Guard {
    std::function<bool()> holds;
    std::function<void()> warn;  ///< For a run that finds it changed.
};

/// What code does with `grad()` of a leaf.
enum class GradientUse { Read, Add, Set, Drop };

/// A tensor whose gradient or trainability the traced function has used.
struct TracedLeaf {
    Tensor leaf;
    std::optional<bool> was_trainable;  ///< If the function used it before setting it.
    std::optional<GradientUse> first_use;
    bool is_only_summed = true;  ///< The gradient was neither read nor set to a tensor.
    bool is_dropped = false;
    Tensor earlier_gradient;  ///< From before the trace.
    Tensor placeholder;       ///< Stands for the gradient that a run finds, if the function uses that.
};

/// While it lives, this thread's calls are planned and noted but not run, so the tensors they fill hold nothing.
class Trace final : public CallRecorder {
public:
    Trace();
    ~Trace();

    /// Lets calls run at once while it lives.
    class Pause {
    public:
        Pause();
        Pause(const Pause&) = delete;
        Pause& operator=(const Pause&) = delete;
        ~Pause();

    private:
        Trace* paused_;
    };

    /// The position in `buffers` of the storage of `x`.
    std::size_t buffer_of(const Tensor& x);

    /// `x` stands for the values that each run will bring.
    void note_input(const Tensor& x) { buffers[buffer_of(x)].is_input = true; }
    /// A tensor that later calls of this trace can take in the place of `operand`.
    Tensor stand_in(const RecordedOperand& operand);
    void note_new_storage(Storage& storage);
    void record(RecordedCall& call) override;
    /// Whether the values of `x` are the host's own, to read or to write.
    bool is_hosts(const Tensor& x, bool writes);
    /// Fails unless they are.
    void note_host_access(const Tensor& x, bool writes);
    /// Whether the storage of `x` is older than the trace.
    bool is_outside(const Tensor& x) const;

    /// Called before each use of `grad()` of `leaf`. For a first use that adds, returns what a run has to add too.
    Tensor note_gradient(const Tensor& leaf, GradientUse use);
    /// The kernels depend on whether `x` requires a gradient.
    void note_trainability(const Tensor& x);
    /// The kernels depend on `flag`. A run that finds it changed gives `warning`.
    void note_flag(const std::shared_ptr<const bool>& flag, std::string warning);
    /// Whether this is the first call for `setting`. One that the function sets before using it needs no guard.
    bool meets_first(const void* setting) { return met_.insert(setting).second; }
    bool has_met(const void* setting) const { return met_.contains(setting); }
    /// Called before `value` is moved into `target`.
    void note_assignment(const Tensor& target, const Tensor& value) noexcept;

    std::vector<TracedBuffer> buffers;
    std::vector<RecordedCall> calls;
    std::vector<TracedLeaf> leaves;
    std::vector<Guard> guards;
    /// A hash of the assignments that may have pointed a captured handle at other captured data, or 0.
    std::uint64_t assignments = 0;
    Tensors random_states;       ///< What `random_state` has noted, for `set_random_state`.
    std::exception_ptr failure;  ///< From a destructor, which could not throw it.

private:
    TracedLeaf& leaf_of(const Tensor& x);

    std::unordered_map<const Storage*, std::size_t> positions_;
    std::unordered_map<const TensorBody*, std::size_t> leaf_positions_;
    std::unordered_set<const void*> met_;
    const Tensor* last_moved_from_ = nullptr;
};

inline constinit thread_local Trace* active_trace = nullptr;

}  // namespace tilegrad::detail
