// Noting a thread's launches instead of running them, so that they can be replayed.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "tilegrad/framework/device/plan.hpp"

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
    std::size_t first_launch = 0;
    std::size_t last_launch = 0;
};

/// An operand that owns its description, and names its buffer in place of an address.
struct TracedOperand {
    std::size_t buffer = 0;
    std::ptrdiff_t offset = 0;
    Placed placed;
    Shape shape;
    Ints strides;
    Box box;
};

struct TracedLaunch {
    std::string name;
    Plan plan;
    DeviceOptions device;
    Kernel kernel;
    std::vector<TracedOperand> operands;
    std::size_t workspace_bytes = 0;
};

/// While it lives, this thread's kernels are planned and noted but not run, so the tensors they fill hold nothing.
class Trace {
public:
    Trace();
    Trace(const Trace&) = delete;
    Trace& operator=(const Trace&) = delete;
    ~Trace();

    /// The position in `buffers` of the storage of `x`.
    std::size_t buffer_of(const Tensor& x);

    /// `x` stands for the values that each run will bring.
    void note_input(const Tensor& x) { buffers[buffer_of(x)].is_input = true; }
    void note_new_storage(Storage& storage);
    void note_launch(const Work& work, const Plan& plan, Placement operands, const Kernel& kernel,
                     const DeviceOptions& device);
    /// Fails unless the values of `x` are the host's own.
    void note_host_access(const Tensor& x, bool writes);
    /// `grad()` of `leaf` is about to be added to, or replaced.
    void note_gradient_change(const Tensor& leaf, bool replaces);

    /// What a leaf's gradient was when the trace first changed it.
    struct GradientChange {
        Tensor leaf;
        const Storage* before;
        bool was_replaced;
    };

    std::vector<TracedBuffer> buffers;
    std::vector<TracedLaunch> launches;
    std::unordered_map<const TensorBody*, GradientChange> gradient_changes;

private:
    std::unordered_map<const Storage*, std::size_t> positions_;
};

inline constinit thread_local Trace* active_trace = nullptr;

}  // namespace tilegrad::detail
