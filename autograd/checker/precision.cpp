#include "tilegrad/autograd/checker/precision.hpp"

#include <algorithm>
#include <cmath>

#include "tilegrad/autograd/op.hpp"

namespace tilegrad::detail::checker {
namespace {

/// The fixed cost of running an op, in elements.
constexpr double call_cost = 300;

/// Adds up the work of the ops, and notes the narrowest dtype that a gradient has to pass through.
class Census final : public OpObserver {
public:
    void after(const OpCall& call) override {
        cost += call_cost;
        const bool tracked =
            std::ranges::any_of(call.inputs, [](const Tensor* x) { return x->defined() && is_tracked(*x); });
        for (const Tensor& output : call.outputs) {
            if (!output.defined()) continue;
            cost += static_cast<double>(output.numel());
            if (tracked && is_floating(output.dtype())) narrowest = less_precise(narrowest, output.dtype());
        }
    }

    double cost = call_cost;
    DType narrowest = DType::Float64;
};

Precision precision_for(DType computed, DType stored) {
    Precision precision{computed, 0x1p-1, 0x1p-3, 0, 2, 2, 2e-2, 2e-2, 0x1p-2};
    if (computed == DType::Float32) precision = {computed, 0x1p-3, 0x1p-7, 0, 4, 6, 2e-4, 1e-4, 0x1p-5};
    if (computed == DType::Float64) precision = {computed, 0x1p-5, 0x1p-17, 0, 16, 16, 1e-8, 1e-5, 0x1p-10};
    precision.fine_step = std::min(precision.usual_step / 2, 64 * format_of(stored).epsilon);
    precision.rule_epsilon = format_of(computed).epsilon;
    return precision;
}

/// The outputs with the checked values moved by `step` times `weights`, relative to their size.
Values outputs_near(const Subject& subject, Point point, const Point& weights, double step) {
    for (const std::size_t argument : subject.checked()) {
        Values& values = point[argument];
        for (std::size_t i = 0; i < values.size(); ++i) values[i] *= 1 + step * weights[argument][i];
    }
    return subject.forward(point).outputs;
}

/// Whether most outputs are deaf to a change that float64 can express and float32 cannot.
bool rounds_to_float32(const Subject& subject, const Point& point, const Values& outputs, Generator& generator) {
    Point weights(point.size());
    for (const std::size_t argument : subject.checked())
        weights[argument] = generator.weights(std::ssize(point[argument]));
    constexpr double loud = 0x1p-14;
    constexpr double soft = 0x1p-32;
    const Values far = outputs_near(subject, point, weights, loud);
    const Values near = outputs_near(subject, point, weights, soft);
    std::int64_t hearing = 0;
    std::int64_t deaf = 0;
    for (std::size_t k = 0; k < outputs.size(); ++k) {
        const double change = std::abs(far[k] - outputs[k]);
        const bool should_hear = change * (soft / loud) > 0x1p-46 * std::abs(outputs[k]);
        // Jumps, such as those of `floor`, say nothing about rounding.
        const bool jumps = change > 0x1p-6 * std::abs(outputs[k]) || far[k] == std::floor(far[k]);
        if (should_hear && !jumps) ++(near[k] == outputs[k] ? deaf : hearing);
    }
    return deaf > hearing;
}

/// Whether the gradients for upstream values with all of float64's digits have only those of float32.
bool rule_rounds_to_float32(const Subject& subject, const Run& run) {
    return std::ranges::any_of(subject.checked(), [&](std::size_t argument) {
        const Values gradient = run.gradient(argument);
        return largest(gradient) > 0 && rounded(gradient, DType::Float32) == gradient;
    });
}

}  // namespace

Profile profile_of(const Subject& subject, const Point& point, Generator& generator) {
    const DType stored = subject.narrowest();
    DType computed = stored;
    double cost = 0;
    {
        Census census;
        subject.record(point);
        computed = less_precise(computed, census.narrowest);
        cost = census.cost;
    }
    for (const Values& values : point) cost += static_cast<double>(values.size());

    const Run run = subject.backward(point, generator.weights(subject.output_size()));
    if (computed == DType::Float64) {
        try {
            if (rounds_to_float32(subject, point, run.outputs, generator)) computed = DType::Float32;
        } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
            // At the edge of its domain, it cannot tell.
        }
    }
    Precision precision = precision_for(computed, stored);
    if (computed == DType::Float64 && rule_rounds_to_float32(subject, run)) {
        precision.rule_epsilon = format_of(DType::Float32).epsilon;
    }
    return {precision, cost};
}

}  // namespace tilegrad::detail::checker
