#include "tilegrad/program/program.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/warn.hpp"
#include "tilegrad/program/capture/capture.hpp"

namespace tilegrad {
namespace {

using detail::program_name;
using detail::require;

void require_matching(const Streams& streams, const NamedTensors& inputs) {
    std::vector<std::string> faults;
    for (const auto& [name, stream] : streams) {
        const auto given = inputs.find(name);
        if (given == inputs.end() || !given->second.defined()) {
            faults.push_back(fmt::format("input '{}' is missing; expected {} {}", name, to_string(stream.dtype),
                                         to_string(stream.shape)));
        } else if (const Tensor& x = given->second; x.shape() != stream.shape || x.dtype() != stream.dtype) {
            faults.push_back(fmt::format("input '{}' is {} {}; expected {} {}", name, to_string(x.dtype()),
                                         to_string(x.shape()), to_string(stream.dtype), to_string(stream.shape)));
        }
    }
    for (const auto& [name, x] : inputs) {
        if (!streams.contains(name))
            faults.push_back(fmt::format("input '{}' is extra; no stream has that name", name));
    }
    if (!faults.empty()) detail::fail(program_name, "{}", fmt::to_string(fmt::join(faults, ". Also, ")));
}

/// No tape sees inside a run, though it would see inside the function.
void warn_of_lost_gradients(const detail::Capture& capture, const NamedTensors& inputs) {
    const bool trains = capture.gradients->has_gradients();
    for (const auto& [name, x] : inputs) {
        if (!is_tracked(x) && !(trains && x.requires_grad())) continue;
        detail::warn(program_name,
                     "input '{}' needs a gradient, but none comes back from a run. Call the function itself, or "
                     "pass the input's detach()",
                     name);
    }
    if (detail::active_recording != nullptr && !trains && capture.replay->uses_trained_data()) {
        detail::warn(program_name,
                     "it runs under a Tape, but the parameters that it uses get no gradient from that. Call the "
                     "function itself, or run the Program under NoGrad");
    }
}

}  // namespace

Program::Program(const Streams& inputs, const Body& function) : capture_(detail::capture(inputs, function)) {}
Program::Program(Program&& other) noexcept = default;
Program& Program::operator=(Program&& other) noexcept = default;
Program::~Program() = default;

detail::Capture& Program::capture() const {
    require(capture_ != nullptr, program_name, "this program has been moved from");
    return *capture_;
}

NamedTensors Program::run(const NamedTensors& inputs) {
    require(detail::active_trace == nullptr, program_name,
            "a program cannot run while another is traced; call its function instead");
    detail::Capture& self = capture();
    require_matching(self.streams, inputs);
    self.replay->require_current();
    self.gradients->check();
    for (const auto& guard : self.guards) guard();
    warn_of_lost_gradients(self, inputs);

    // Made first, so that a run which has changed the weights does not fail for lack of memory.
    NamedTensors results;
    for (const std::string& name : self.output_names) results.try_emplace(results.end(), name);
    Tensors given;
    given.reserve(self.replay->inputs().size());
    for (const auto& [name, x] : inputs) given.push_back(x);
    self.gradients->take(given);

    Tensors outputs = self.replay->run(given);
    for (auto output = outputs.begin(); auto& [name, y] : results) y = std::move(*output++);
    self.gradients->publish(outputs);
    return results;
}

std::size_t Program::kernel_count() const { return capture().kernel_count; }
std::size_t Program::arena_bytes() const { return capture().replay->arena_bytes(); }

}  // namespace tilegrad
