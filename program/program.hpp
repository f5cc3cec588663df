#pragma once

#include <functional>
#include <iosfwd>
#include <map>
#include <memory>
#include <string>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

namespace detail {
struct Capture;
class ProgramCache;
}  // namespace detail

/// What every tensor that is fed to one input of a Program is like.
struct Stream {
    Shape shape;                            ///< The same in every run.
    DType dtype = DType::Float32;           ///< The same in every run.
    Layout layout = Layout::ChannelsFirst;  ///< A tensor that lies otherwise is copied first.
};
/// The inputs of a Program, by name.
using Streams = std::map<std::string, Stream>;

/// The rewrites of a Program. None changes the bits of a result, so turn one off only to measure or to debug it.
struct ProgramPasses {
    bool drop_dead = true;       ///< Drop the kernels whose results nothing uses.
    bool merge_repeated = true;  ///< Compute the same thing once.
    bool hoist = true;           ///< Keep what depends only on unwritten weights, until those change.
    bool recompute = true;       ///< Make cheap results again in the backward pass instead of keeping them.
    bool update_early = true;    ///< Update each parameter as soon as its gradient is ready.
    bool fuse = true;            ///< Run elementwise kernels together, and inside their neighbours.
    bool write_in_place = true;  ///< Let results overwrite inputs that are not needed again.
};

/// How a Program is compiled.
struct ProgramOptions {
    std::size_t memory = 0;  ///< The bytes that all its tensors must fit into. Zero: the device's `memory`.
    /// Fold each batch norm in eval mode into the convolution before it. This changes the rounding.
    bool fold_batch_norms = false;
    ProgramPasses passes;  ///< All are on unless you turn them off.
};

/// The memory that a run of a Program needs.
struct ProgramMemory {
    std::size_t captured_bytes = 0;       ///< Weights, optimizer state and other tensors from outside.
    std::size_t stream_bytes = 0;         ///< Inputs, outputs, and the gradients that a run finds or leaves.
    std::size_t kept_bytes = 0;           ///< Results outside the arena, such as hoisted ones.
    std::size_t arena_bytes = 0;          ///< What all other results and the scratch share.
    std::size_t bytes_per_tile = 0;       ///< The total, spread evenly over the device's tiles.
    std::size_t limit_bytes = 0;          ///< What the total had to fit into, or 0.
    std::size_t unconstrained_bytes = 0;  ///< What the total would be without that limit.
    double extra_work = 0;  ///< The estimated share of a run's work that the limit adds, by recomputing.

    /// The sum of the first four.
    std::size_t total_bytes() const { return captured_bytes + stream_bytes + kept_bytes + arena_bytes; }
};

/// Which form of a Program to print.
enum class ProgramStage {
    Traced,    ///< The kernels that the function has launched.
    Compiled,  ///< Those that a run launches.
};

/// A function that is traced once, optimized, and replayed many times, with no shape logic, tape or allocation.
///
/// The function may be a whole training step. Tensors that it captures, such as weights and optimizer state, are
/// read and written in place by every run, and so are the gradients of leaves. Its C++ control flow and plain
/// numbers are fixed by the trace. `compile` makes Programs as they are needed.
class Program {
public:
    /// The function that is traced.
    using Body = std::function<NamedTensors(const NamedTensors& inputs)>;

    /// Calls `function` to plan its kernels for the current device. None runs, so no tensor changes. A function
    /// that keeps an input or a constant, or assigns one captured tensor to another, is called twice, to see if
    /// that matters. Fails if the program cannot be made to fit its memory.
    Program(const Streams& inputs, const Body& function, const ProgramOptions& options = {});
    Program(Program&& other) noexcept;
    Program& operator=(Program&& other) noexcept;
    ~Program();

    /// Runs the kernels on one tensor per stream. Later runs leave the outputs alone. One thread at a time.
    NamedTensors run(const NamedTensors& inputs);
    /// Runs once for each position along the first axis of the inputs, and stacks the outputs along a new one.
    NamedTensors run_steps(const NamedTensors& stacked_inputs);

    /// The number of kernels in a run, without the hoisted ones.
    std::size_t kernel_count() const;
    /// The memory that all intermediate results and scratch share.
    std::size_t arena_bytes() const;
    /// All the memory that a run needs.
    ProgramMemory memory() const;
    /// The kernels, one per line, with their operands and layers.
    std::string listing(ProgramStage stage = ProgramStage::Compiled) const;

private:
    friend class detail::ProgramCache;

    explicit Program(std::unique_ptr<detail::Capture> capture);
    detail::Capture& capture() const;

    std::unique_ptr<detail::Capture> capture_;
};

/// Writes the sizes in one sentence.
std::ostream& operator<<(std::ostream& out, const ProgramMemory& memory);
/// Writes `program.listing()`, and then `program.memory()`.
std::ostream& operator<<(std::ostream& out, const Program& program);

}  // namespace tilegrad
