// Tracing a function, and refusing it if a replay would differ from a call.
#pragma once

#include "tilegrad/program/capture/gradient_ports.hpp"
#include "tilegrad/program/program.hpp"

namespace tilegrad::detail {

/// What errors start with.
inline constexpr std::string_view program_name = "Program";

/// What a Program holds. The replay's ports are the named ones, in the order of their names, then the gradients'.
struct Capture {
    Streams streams;
    std::vector<std::string> output_names;
    std::optional<GradientPorts> gradients;
    std::optional<Replay> replay;
    std::vector<std::function<void()>> guards;
    std::size_t kernel_count = 0;
    // The function has changed handles that may outlive it, which no run does.
    std::optional<std::string> kept_input;
    bool keeps_constant = false;
    std::uint64_t assignments = 0;
};

std::unique_ptr<Capture> capture(const Streams& streams, const Program::Body& function);

}  // namespace tilegrad::detail
