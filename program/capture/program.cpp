#include "tilegrad/program/program.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ostream>

#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/warn.hpp"
#include "tilegrad/program/capture/capture.hpp"
#include "tilegrad/program/capture/stacked_steps.hpp"
#include "tilegrad/program/graph/listing.hpp"
#include "tilegrad/program/units.hpp"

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
    if (detail::active_recording != nullptr && !trains && capture.captured->has_trained_data()) {
        detail::warn(program_name,
                     "it runs under a Tape, but the parameters that it uses get no gradient from that. Call the "
                     "function itself, or run the Program under NoGrad");
    }
}

detail::Replay& plain_replay(detail::Capture& capture) {
    require(capture.memory.limit_bytes == 0, program_name,
            "an input shares memory with another tensor of the run, and the function writes one of them, so its "
            "memory cannot be planned; pass the input's clone()");
    if (!capture.plain_replay) capture.plain_replay.emplace(*capture.traced, std::make_shared<Tensor>());
    return *capture.plain_replay;
}

}  // namespace

Program::Program(const Streams& inputs, const Body& function, const ProgramOptions& options)
    : Program(detail::capture(inputs, function, options, std::make_shared<Tensor>())) {}
Program::Program(std::unique_ptr<detail::Capture> capture) : capture_(std::move(capture)) {}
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
    require(!self.captured->is_superseded(), program_name,
            "a tensor that it captured has been converted with Module::to since, so it would run on the old "
            "weights; make the Program again");
    self.gradients->check();
    for (const detail::Guard& guard : self.guards) {
        if (!guard.holds()) guard.warn();
    }
    warn_of_lost_gradients(self, inputs);

    // Made first, so that a run which has changed the weights does not fail for lack of memory.
    NamedTensors results;
    for (const std::string& name : self.output_names) results.try_emplace(results.end(), name);
    Tensors given;
    given.reserve(self.traced->inputs.size());
    for (const auto& [name, x] : inputs) given.push_back(x);
    self.gradients->take(given);

    const bool has_aliases = self.captured->has_aliases(given);
    Tensors outputs = (has_aliases ? plain_replay(self) : *self.replay).run(given, has_aliases);
    for (auto output = outputs.begin(); auto& [name, y] : results) y = std::move(*output++);
    self.gradients->publish(outputs);
    return results;
}

NamedTensors Program::run_steps(const NamedTensors& stacked_inputs) {
    return detail::run_stacked_steps(stacked_inputs, [this](const NamedTensors& inputs) { return run(inputs); });
}

std::size_t Program::kernel_count() const {
    return std::ranges::count_if(capture().replay->graph().steps,
                                 [](const detail::Step& step) { return !step.is_optional && !step.is_hoisted; });
}

std::size_t Program::arena_bytes() const { return memory().arena_bytes; }
ProgramMemory Program::memory() const { return capture().memory; }

std::string Program::listing(ProgramStage stage) const {
    return detail::listing_of(stage == ProgramStage::Traced ? *capture().traced : capture().replay->graph());
}

std::ostream& operator<<(std::ostream& out, const ProgramMemory& memory) {
    const auto shown = [](std::size_t bytes) { return detail::shown_bytes(static_cast<double>(bytes)); };
    out << shown(memory.total_bytes());
    if (memory.limit_bytes > 0) out << " of " << shown(memory.limit_bytes);
    out << fmt::format(
        ", or {} per tile: {} of weights and state, {} of inputs and outputs, {} of kept results and an arena of "
        "{}.",
        shown(memory.bytes_per_tile), shown(memory.captured_bytes), shown(memory.stream_bytes),
        shown(memory.kept_bytes), shown(memory.arena_bytes));
    if (memory.unconstrained_bytes <= memory.total_bytes()) return out;
    return out << fmt::format(" It would take {} without recomputing, which adds about {:.0f}% to the work.",
                              shown(memory.unconstrained_bytes), 100 * memory.extra_work);
}

std::ostream& operator<<(std::ostream& out, const Program& program) {
    return out << program.listing() << program.memory() << '\n';
}

}  // namespace tilegrad
