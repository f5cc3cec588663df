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

/// The shape, dtype and layout of one input of a `Program`.
struct Stream {
    Shape shape;                            ///< The shape that the input must have in every run.
    DType dtype = DType::Float32;           ///< The dtype that the input must have in every run.
    Layout layout = Layout::ChannelsFirst;  ///< An input in another layout is first copied into this one.
};
/// The inputs of a Program, by name.
using Streams = std::map<std::string, Stream>;

/// Switches for the optimization passes of a `Program`. Results are bit-identical with and without each pass, so
/// turn one off only to measure or debug it.
struct ProgramPasses {
    bool drop_dead = true;       ///< Removes kernels whose results are not used.
    bool merge_repeated = true;  ///< Eliminates common subexpressions.
    /// Caches results that depend only on weights that the program does not write, until those weights change.
    bool hoist = true;
    bool recompute = true;     ///< Recomputes cheap results in the backward pass instead of keeping them in memory.
    bool update_early = true;  ///< Updates each parameter as soon as its gradient is ready.
    bool fuse = true;          ///< Fuses elementwise kernels with each other and into neighbouring kernels.
    bool write_in_place = true;  ///< Lets a result overwrite an input that is not needed again.
};

/// Options for compiling a `Program`.
struct ProgramOptions {
    /// The memory limit for all the program's tensors, in bytes. 0 uses `DeviceOptions::memory`.
    std::size_t memory = 0;
    /// Fold each batch norm in eval mode into the convolution before it. This changes the rounding.
    bool fold_batch_norms = false;
    ProgramPasses passes;  ///< The optimization passes, which are all on by default.
};

/// The memory that a run of a Program needs.
struct ProgramMemory {
    std::size_t captured_bytes = 0;  ///< Weights, optimizer state and other tensors that the function captures.
    std::size_t stream_bytes = 0;    ///< Inputs, outputs, and the gradients that exist before or after a run.
    std::size_t kept_bytes = 0;   ///< Results that are stored outside the arena, such as those that `hoist` caches.
    std::size_t arena_bytes = 0;  ///< The arena: one buffer shared by all other intermediate results and scratch.
    std::size_t bytes_per_tile = 0;       ///< `total_bytes()`, spread evenly over the device's tiles.
    std::size_t limit_bytes = 0;          ///< The memory limit, or 0 if there is none.
    std::size_t unconstrained_bytes = 0;  ///< What the total would be without the memory limit.
    /// The estimated work that recomputation adds in order to meet the limit, as a fraction of a run's work.
    double extra_work = 0;

    /// The sum of `captured_bytes`, `stream_bytes`, `kept_bytes` and `arena_bytes`.
    std::size_t total_bytes() const { return captured_bytes + stream_bytes + kept_bytes + arena_bytes; }
};

/// Which form of a Program to print.
enum class ProgramStage {
    Traced,    ///< The kernels as the function launched them, before optimization.
    Compiled,  ///< The kernels that a run launches, after optimization.
};

/// A function that is traced once for fixed input shapes, optimized, and then replayed without recomputing shapes,
/// recording a tape or allocating intermediate results. `compile` is usually more convenient: it makes programs as
/// they are needed.
///
/// The function may be a whole training step. Every run reads and writes the tensors that it captures, such as
/// weights, gradients and optimizer state, in place. C++ control flow and plain numbers are fixed at the time of
/// the trace.
class Program {
public:
    /// The function that is traced.
    using Body = std::function<NamedTensors(const NamedTensors& inputs)>;

    /// Traces `function` for the current device. No kernel runs, so no tensor changes. Throws if the program cannot
    /// fit its memory limit. If the function stores an input or a constant, or assigns one captured tensor to
    /// another, it is traced twice, to check that a second call would do the same.
    Program(const Streams& inputs, const Body& function, const ProgramOptions& options = {});
    Program(Program&& other) noexcept;
    Program& operator=(Program&& other) noexcept;
    ~Program();

    /// Runs the program on one tensor per named input. Later runs do not overwrite the returned tensors. Only one
    /// thread may call it at a time.
    NamedTensors run(const NamedTensors& inputs);
    /// Runs several steps in one call. Each input has an extra first axis that indexes the steps, and the outputs
    /// are stacked along a new first axis.
    NamedTensors run_steps(const NamedTensors& stacked_inputs);

    /// The number of kernels in a run, not counting those whose results `hoist` caches.
    std::size_t kernel_count() const;
    /// The size of the buffer that the intermediate results and scratch share.
    std::size_t arena_bytes() const;
    /// All the memory that a run needs.
    ProgramMemory memory() const;
    /// Lists the kernels, one per line, with their operands and layers.
    std::string listing(ProgramStage stage = ProgramStage::Compiled) const;

private:
    friend class detail::ProgramCache;

    explicit Program(std::unique_ptr<detail::Capture> capture);
    detail::Capture& capture() const;

    std::unique_ptr<detail::Capture> capture_;
};

/// Prints the sizes as one sentence.
std::ostream& operator<<(std::ostream& out, const ProgramMemory& memory);
/// Writes `program.listing()`, and then `program.memory()`.
std::ostream& operator<<(std::ostream& out, const Program& program);

}  // namespace tilegrad
