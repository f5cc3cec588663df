#include "tilegrad/program/capture/stacked_steps.hpp"

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail {

NamedTensors run_stacked_steps(const NamedTensors& stacked, const Program::Body& step) {
    constexpr std::string_view subject = "run_steps";
    require(!stacked.empty(), subject, "got no input, so there is no number of steps; expected one or more");
    std::int64_t steps = 0;
    for (const auto& [name, x] : stacked) {
        require(x.defined(), subject, "input '{}' is undefined; expected a tensor", name);
        require(x.rank() > 0 && x.size(0) > 0, subject,
                "input '{}' has shape {}; expected a first axis with one position for each step", name, x.shape());
        require(steps == 0 || x.size(0) == steps, subject,
                "input '{}' has shape {}, but an earlier one has {} steps; expected the same first length", name,
                x.shape(), steps);
        steps = x.size(0);
    }
    std::map<std::string, Tensors> results;
    NamedTensors inputs;
    for (std::int64_t i = 0; i < steps; ++i) {
        for (const auto& [name, x] : stacked) inputs[name] = select(x, 0, i);
        // A result may be a tensor that the next step overwrites.
        for (const auto& [name, y] : step(inputs)) results[name].push_back(y.clone());
    }
    NamedTensors outputs;
    for (const auto& [name, parts] : results) outputs[name] = stack(parts);
    return outputs;
}

}  // namespace tilegrad::detail
