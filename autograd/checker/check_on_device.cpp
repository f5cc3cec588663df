#include "tilegrad/autograd/check_on_device.hpp"

#include <algorithm>
#include <cmath>

#include "tilegrad/autograd/checker/closeness.hpp"
#include "tilegrad/autograd/checker/kernels.hpp"
#include "tilegrad/framework/fail.hpp"

namespace tilegrad {
namespace {

using namespace detail::checker;
using Results = std::vector<Result>;

constexpr std::string_view device_check_name = "check_on_device";

std::vector<CaseResult> compare(const Results& actual, const Results& expected, std::optional<double> asked) {
    detail::require(actual.size() == expected.size(), device_check_name, "got {} results; expected {}",
                    actual.size(), expected.size());
    // A gradient that cancels to nothing, as that of a bias before a norm, is all rounding from the others' scale.
    double largest_gradient = 0;
    for (const Result& result : expected) {
        if (result.is_gradient)
            largest_gradient = std::max(largest_gradient, largest(result.value.to_vector<double>()));
    }
    std::vector<CaseResult> cases;
    for (std::size_t i = 0; i < expected.size(); ++i) {
        const Tensor& value = expected[i].value;
        const double tolerance = asked.value_or(detail::usual_tolerance(value.dtype()));
        const double size = largest(value.to_vector<double>());
        const bool cancelled = expected[i].is_gradient && size < tolerance * largest_gradient;
        cases.push_back(compare_tensors(expected[i].name, actual[i].value, value,
                                        {.absolute = tolerance * (cancelled ? largest_gradient : size),
                                         .relative = size == 0 ? tolerance : 0}));
    }
    return cases;
}

/// `outputs` is what the report calls them all.
CaseReport check(const MultiFunction& function, const Tensors& inputs, const Device& device,
                 const DeviceCheckOptions& options, const std::string& outputs) {
    detail::require(options.tolerance.value_or(0) >= 0, device_check_name,
                    "the tolerance is {}; expected 0 or more", options.tolerance.value_or(0));
    const CheckScope check_scope;
    const auto arguments = arguments_of(inputs, {.parameters = options.parameters, .buffers = options.buffers});
    const Device reference(options.reference);
    CaseReport report{fmt::format("{} ({})", device_check_name,
                                  device.is_gpu() ? std::string(device.name()) : describe(device.options()))};
    const auto results_on = [&](const Device& chosen) -> std::optional<Results> {
        const DeviceScope scope(chosen);
        KernelVerdict verdict = check_kernels(function, arguments, check_scope.random, 1,
                                              {options.tolerance.value_or(0), &chosen == &device});
        if (verdict.report_to(report, verdict.in_backward ? "gradients" : outputs)) return std::nullopt;
        return std::move(verdict.results);
    };
    const std::optional<Results> expected = results_on(reference);
    if (!expected) return report;
    try {
        const std::optional<Results> actual = results_on(device);
        if (!actual) return report;
        report.cases = compare(*actual, *expected, options.tolerance);
    } catch (const std::exception& error) {
        report.cases.push_back({"the run on the device", false, error.what()});
        return report;
    }

    const auto failed = std::ranges::find(report.cases, false, &CaseResult::passed);
    if (failed == report.cases.end()) return report;
    const DeviceScope on_reference(reference);
    const Culprit culprit =
        find_culprit(function, arguments, check_scope.random, [&](const auto& op, const auto& given) {
            const RandomState random = random_state();
            const Results here = results_of(op, given, random);
            const DeviceScope scope(device);
            return !std::ranges::all_of(compare(results_of(op, given, random), here, options.tolerance),
                                        &CaseResult::passed);
        });
    if (!culprit.op.empty()) failed->text += fmt::format("\nfirst op at fault: {} {}", culprit.op, culprit.call);
    return report;
}

}  // namespace

CaseReport check_on_device(const MultiFunction& function, const Tensors& inputs, const Device& device,
                           const DeviceCheckOptions& options) {
    detail::require(function != nullptr, device_check_name, "the function is empty");
    return check(function, inputs, device, options, "outputs");
}

CaseReport check_on_device(const Function& function, const Tensors& inputs, const Device& device,
                           const DeviceCheckOptions& options) {
    detail::require(function != nullptr, device_check_name, "the function is empty");
    return check([&](const Tensors& x) { return Tensors{function(x)}; }, inputs, device, options, "output 0");
}

}  // namespace tilegrad
