// Tracing a function, and refusing it if a replay would differ from a call.
#pragma once

#include "tilegrad/program/capture/captured_memory.hpp"
#include "tilegrad/program/capture/gradient_ports.hpp"
#include "tilegrad/program/capture/replay.hpp"
#include "tilegrad/program/program.hpp"

namespace tilegrad::detail {

/// What errors start with.
inline constexpr std::string_view program_name = "Program";

/// What a Program holds. The graph's ports are the named ones, in the order of their names, then the gradients'.
struct Capture {
    Streams streams;
    std::vector<std::string> output_names;
    std::optional<GradientPorts> gradients;
    std::vector<Guard> guards;
    std::optional<Graph> traced;
    std::optional<CapturedMemory> captured;
    std::optional<Replay> replay;
    /// The passes take all buffers to lie apart. This runs the traced kernels, for inputs of which that is untrue.
    std::optional<Replay> plain_replay;
    ProgramMemory memory;
    // The function has changed handles that may outlive it, which no run does.
    std::optional<std::string> kept_input;
    bool keeps_constant = false;
    std::uint64_t assignments = 0;
    std::vector<const std::byte*>
        outside_data;  ///< Where the captured tensors lie, in the order of their first use.
    std::unordered_set<const std::byte*>
        constant_data;  ///< Where those lie that the function has made on the host.

    /// Whether a tensor that the function has used is gone, so that it can never launch the same kernels again.
    bool is_abandoned() const;
    /// Whether the function would still launch the same kernels.
    bool is_current() const;
};

/// The replay keeps its results in `arena`, which it enlarges if it must.
std::unique_ptr<Capture> capture(const Streams& streams, const Program::Body& function,
                                 const ProgramOptions& options, std::shared_ptr<Tensor> arena);

}  // namespace tilegrad::detail
