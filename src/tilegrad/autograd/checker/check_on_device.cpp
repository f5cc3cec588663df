#include "tilegrad/autograd/check_on_device.hpp"

#include <algorithm>
#include <cmath>

#include "tilegrad/autograd/checker/closeness.hpp"
#include "tilegrad/autograd/checker/subject.hpp"
#include "tilegrad/framework/fail.hpp"

namespace tilegrad {
namespace {

using namespace detail::checker;

constexpr std::string_view name = "check_on_device";

struct Result {
    std::string name;
    Tensor value;
};

/// The outputs, and then the gradients if any flow.
std::vector<Result> results_on(const Device& device, const MultiFunction& function,
                               const std::vector<Argument>& arguments, const RandomState& random) {
    const DeviceScope scope(device);
    const Subject subject(std::cref(function), arguments, random, as_given);
    std::vector<Result> results;
    for (const Tensor& output : subject.outputs()) {
        if (output.defined()) results.push_back({fmt::format("output {}", results.size()), output});
    }
    if (subject.checked().empty() || subject.output_size() == 0) return results;
    const Run run = subject.backward(subject.given_point(), Dice(0).weights(subject.output_size()));
    for (const std::size_t argument : subject.checked()) {
        results.push_back({"gradient of " + arguments[argument].name, run.gradients[argument]});
    }
    return results;
}

}  // namespace

CaseReport check_on_device(const MultiFunction& function, const Tensors& inputs, const Device& device,
                           const DeviceCheckOptions& options) {
    detail::require(function != nullptr, name, "the function is empty");
    detail::require(options.tolerance.value_or(0) >= 0, name, "the tolerance is {}; expected 0 or more",
                    options.tolerance.value_or(0));
    const Aside aside;
    const auto arguments = arguments_of(inputs, {.parameters = options.parameters, .buffers = options.buffers});
    const auto expected = results_on(Device(options.reference), function, arguments, aside.random);

    CaseReport report{fmt::format("{} ({})", name, describe(device.options()))};
    std::vector<Result> actual;
    try {
        actual = results_on(device, function, arguments, aside.random);
        detail::require(actual.size() == expected.size(), name, "got {} results; expected {}", actual.size(),
                        expected.size());
    } catch (const std::exception& error) {
        report.cases.push_back({"the run on the device", false, error.what()});
        return report;
    }
    // A gradient that cancels to nothing, as that of a bias before a norm, is all rounding from the others' scale.
    double largest_gradient = 0;
    const auto is_gradient = [](const Result& result) { return result.name.starts_with("gradient"); };
    for (const Result& result : expected) {
        if (is_gradient(result))
            largest_gradient = std::max(largest_gradient, largest(result.value.to_vector<double>()));
    }
    for (std::size_t i = 0; i < expected.size(); ++i) {
        const Tensor& value = expected[i].value;
        const double tolerance = options.tolerance.value_or(usual_tolerance(value.dtype()));
        const double size = largest(value.to_vector<double>());
        const bool cancelled = is_gradient(expected[i]) && size < tolerance * largest_gradient;
        report.cases.push_back(compare_tensors(expected[i].name, actual[i].value, value,
                                               {.absolute = tolerance * (cancelled ? largest_gradient : size),
                                                .relative = size == 0 ? tolerance : 0}));
    }
    return report;
}

CaseReport check_on_device(const Function& function, const Tensors& inputs, const Device& device,
                           const DeviceCheckOptions& options) {
    detail::require(function != nullptr, name, "the function is empty");
    return check_on_device([&](const Tensors& x) { return Tensors{function(x)}; }, inputs, device, options);
}

}  // namespace tilegrad
