#pragma once

#include <unordered_map>
#include <vector>

#include "tilegrad/framework/record/trace.hpp"

namespace tilegrad::detail {

/// Where an input or output lies among a trace's buffers.
struct Port {
    std::size_t buffer;
    std::ptrdiff_t offset;
    DType dtype;
    Shape shape;
    Ints strides;

    Port(Trace& trace, const Tensor& x);
};
using Ports = std::vector<Port>;

/// The calls of a trace, with memory for them.
class Replay {
public:
    /// A buffer whose `kept` is set stays where it is, unless it starts each run from the host's values.
    Replay(std::vector<TracedBuffer> buffers, std::vector<RecordedCall> calls, Ports inputs, Ports outputs);

    const Ports& inputs() const { return inputs_; }
    const std::vector<TracedBuffer>& buffers() const { return buffers_; }
    std::size_t arena_bytes() const { return arena_bytes_; }

    /// Whether a captured tensor lies on the data of a leaf.
    bool uses_trained_data() const;
    /// Fails if a captured tensor has moved to other storage.
    void require_current() const;
    /// `inputs` has one tensor per port, with its shape and dtype. An empty handle skips the kernels that take it.
    /// The result has one tensor per output port.
    Tensors run(const Tensors& inputs);

private:
    /// Where a buffer is in this run. Inputs and outputs move from one run to the next.
    struct Home {
        std::byte* data = nullptr;
        Tensor owner;
        bool is_output = false;
        bool is_copy = false;  ///< Of an input that lies otherwise than its port.
    };

    void place_buffers();
    void bind_input(const Port& port, const Tensor& given);
    /// The trace took all buffers to lie apart. Fails where that matters, and is not so for `inputs`.
    void require_no_conflicts(const Tensors& inputs) const;
    bool conflicts(std::size_t a, std::size_t b) const;
    /// Handles to where this run's outputs will be.
    Tensors output_handles() const;
    /// Points the launches of a call at the buffers of this run. False if it takes an input that is missing.
    bool bind_operands(RecordedCall& call) const;
    void run_calls();

    std::vector<TracedBuffer> buffers_;
    std::vector<RecordedCall> calls_;
    Ports inputs_;
    Ports outputs_;
    std::vector<Home> homes_;                         ///< By buffer.
    std::vector<std::vector<std::size_t>> restored_;  ///< By call: the buffers that get the host's values first.
    std::vector<std::size_t> written_in_place_;
    std::unordered_map<const Storage*, std::size_t> captured_;  ///< The buffers from outside, by storage.
    std::size_t arena_bytes_ = 0;
    Tensor arena_;
    std::unique_ptr<LaunchBatch> batch_;  ///< Only for a program with launches on a GPU.
};

}  // namespace tilegrad::detail
