#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tilegrad/framework/device/trace.hpp"
#include "tilegrad/framework/memory.hpp"

namespace tilegrad::detail {

/// Where an input or output lies among a trace's buffers.
struct Port {
    std::size_t buffer;
    std::ptrdiff_t offset;
    DType dtype;
    Shape shape;
    Ints strides;
};
using Ports = std::map<std::string, Port>;

/// The launches of a trace, with memory for them.
class Replay {
public:
    /// A buffer whose `kept` is set stays where it is, unless it starts each run from the host's values.
    Replay(std::vector<TracedBuffer> buffers, std::vector<TracedLaunch> launches, Ports inputs, Ports outputs);

    const Ports& inputs() const { return inputs_; }
    std::size_t kernel_count() const { return launches_.size(); }
    std::size_t arena_bytes() const { return arena_bytes_; }

    /// `inputs` has one tensor per port, with its shape and dtype.
    NamedTensors run(const NamedTensors& inputs);

private:
    /// Where a buffer is in this run. Inputs and outputs move from one run to the next.
    struct Home {
        std::byte* data = nullptr;
        Tensor owner;
        bool is_output = false;
    };

    void place_buffers();
    void bind_input(const Port& port, const Tensor& given);
    /// Handles to where this run's outputs will be.
    NamedTensors output_handles() const;
    void run_launches();

    std::vector<TracedBuffer> buffers_;
    std::vector<TracedLaunch> launches_;
    Ports inputs_;
    Ports outputs_;
    std::vector<Home> homes_;                         ///< By buffer.
    std::vector<std::byte*> workspaces_;              ///< By launch.
    std::vector<std::vector<std::size_t>> restored_;  ///< By launch: the buffers that get the host's values first.
    std::vector<std::size_t> written_in_place_;
    std::vector<Placed> placed_;
    std::size_t arena_bytes_ = 0;
    std::optional<Buffer> arena_;
};

}  // namespace tilegrad::detail
