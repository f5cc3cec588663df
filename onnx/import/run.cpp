#include <algorithm>

#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/record/trace.hpp"
#include "tilegrad/io/stored.hpp"
#include "tilegrad/onnx/import/interpreter.hpp"

namespace tilegrad::detail::onnx {
namespace {

void require_fit(std::string_view file, const Port& port, const Tensor& x) {
    require(x.defined(), file, "input '{}' is undefined", port.name);
    // Any floating dtype will do, so that a float32 model can be checked in float64.
    require(x.dtype() == port.dtype || (is_floating(x.dtype()) && is_floating(port.dtype)), file,
            "input '{}' is {}, expected {}", port.name, x.dtype(), port.dtype);
    if (!port.shape) return;
    const auto fits = [](std::int64_t declared, std::int64_t length) { return declared < 0 || declared == length; };
    require(std::ranges::equal(*port.shape, x.shape(), fits), file,
            "input '{}' has shape {}, expected {} with -1 for any length; for other shapes, export the model with "
            "dynamic axes",
            port.name, x.shape(), *port.shape);
}

/// Runs instructions while a program is being captured, when kernels give no values. Steps must read shapes, axes
/// and scales, so what follows from shapes and small constants alone is worked out at once, and stays fixed.
class CapturedRun {
public:
    CapturedRun(const Interpreter& interpreter, const NamedTensors& inputs) : fixed_(interpreter.slots.size()) {
        for (const auto& [name, value, role] : interpreter.graph.initializers) {
            const int slot = interpreter.slots.at(name);
            fixed_[slot] = !interpreter.varies[slot] && !inputs.contains(name);
        }
    }

    Results run(const Interpreter::Instruction& instruction, Arguments& x) {
        const auto is_fixed = [&](std::size_t i) {
            return x[i].defined() && fixed_[instruction.inputs[i].slot] && x[i].numel() <= largest_setting &&
                   !is_tracked(x[i]);
        };
        bool all_fixed = !instruction.has_state();
        for (std::size_t i = 0; i < x.size(); ++i) all_fixed = all_fixed && (!x[i].defined() || is_fixed(i));
        if (all_fixed || instruction.reads_only_shapes()) {
            for (const int slot : instruction.outputs) {
                if (slot != Interpreter::no_slot) fixed_[slot] = true;
            }
            const Trace::Pause at_once;
            return instruction.step(x);
        }
        for (std::size_t i = 0; i < x.size(); ++i) {
            if (is_fixed(i) && instruction.op != "BatchNormalization") x[i] = readable_copy(x[i]);
        }
        return instruction.step(x);
    }

private:
    /// Two values for each axis, as pads have.
    static constexpr std::int64_t largest_setting = 16;

    /// A capture lets the host read only what the host wrote during it.
    static Tensor readable_copy(const Tensor& x) {
        const RowMajorBytes bytes = [&] {
            const Trace::Pause at_once;
            return RowMajorBytes(x);
        }();
        return from_values(bytes.view().data(), static_cast<std::size_t>(x.numel()), x.dtype(), x.shape());
    }

    std::vector<bool> fixed_;  ///< By slot.
};

}  // namespace

bool Interpreter::has_default(const Port& input) const {
    return slots.at(input.name) < std::ssize(graph.initializers);
}

void Interpreter::bind_inputs(const NamedTensors& inputs, Tensors& values) const {
    const auto needed = [&] {
        std::string names;
        for (const Port& port : graph.inputs) names += has_default(port) ? "" : fmt::format(" '{}'", port.name);
        return names.empty() ? " none" : names;
    };
    for (const auto& [name, x] : inputs) {
        const auto port = std::ranges::find(graph.inputs, name, &Port::name);
        if (port == graph.inputs.end()) fail(file, "the model has no input '{}'; it takes{}", name, needed());
        if (graph.depth == 0) require_fit(file, *port, x);
        values[slots.at(name)] = x;
    }
    for (const Port& port : graph.inputs) {
        if (!values[slots.at(port.name)].defined())
            fail(file, "input '{}' is missing; the model takes{}", port.name, needed());
    }
}

NamedTensors Interpreter::run(Tensors initializers, const NamedTensors& inputs, bool training) const {
    Tensors values = std::move(initializers);
    values.resize(slots.size());
    bind_inputs(inputs, values);
    std::optional<CapturedRun> captured;
    if (active_trace != nullptr) captured.emplace(*this, inputs);

    Arguments arguments;
    arguments.training = training;
    for (const Instruction& instruction : instructions) {
        arguments.clear();
        arguments.varying = 0;
        for (const auto& [slot, last_use] : instruction.inputs) {
            if (slot != no_slot && varies[slot])
                arguments.varying |= 1U << std::min<std::size_t>(arguments.size(), 31);
            arguments.push_back(slot == no_slot ? Tensor()
                                : last_use      ? std::move(values[slot])
                                                : Tensor(values[slot]));
        }
        try {
            Tensors results =
                (captured ? captured->run(instruction, arguments) : instruction.step(arguments)).tensors;
            for (std::size_t i = 0; i < instruction.outputs.size(); ++i) {
                if (instruction.outputs[i] == no_slot) continue;
                const Tensor& result = values[instruction.outputs[i]] = std::move(results.at(i));
                // A chain of nodes could double the axes again and again, and ops take long over thousands.
                if (result.defined() && result.shape().size() > max_stored_rank) {
                    throw Error(
                        fmt::format("its result has {} axes, and the limit is {}", result.rank(), max_stored_rank));
                }
            }
        } catch (const Error& error) {
            fail(file, "{}: {}", instruction.label, error.what());
        }
    }
    NamedTensors outputs;
    for (const Port& port : graph.outputs) outputs[port.name] = values[slots.at(port.name)];
    return outputs;
}

}  // namespace tilegrad::detail::onnx
