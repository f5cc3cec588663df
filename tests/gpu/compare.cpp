#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "gpu/cases.hpp"

namespace tilegrad::testing {
namespace {

/// The output, then the gradient of each floating input for a fixed random upstream gradient.
Tensors results_on(const Device& device, const Sample& sample) {
    const DeviceScope scope(device);
    const SeedScope same_draws(2);
    Tensors inputs = sample.inputs;
    Tensors leaves;
    for (Tensor& x : inputs) {
        if (!x.defined()) continue;
        x = x.detach();
        if (is_floating(x.dtype())) leaves.push_back(x.set_requires_grad());
    }
    if (leaves.empty()) return {sample.function(inputs)};
    Tape tape;
    // An op that has nothing to do may return its input, which no tape has recorded.
    const Tensor y = sample.function(inputs).clone();
    if (!tape.recorded(y)) return {y};
    Tensor upstream;
    {
        const DeviceScope on_host{Device()};
        upstream = empty_like(y).copy_from(randn(y.shape()));
    }
    Tensors results = tape.gradient(y, leaves, upstream);
    results.insert(results.begin(), y.detach());
    return results;
}

double tolerance_of(DType dtype) {
    switch (dtype) {
        case DType::Float16: return 4e-3;
        case DType::BFloat16: return 3e-2;
        case DType::Float32: return 2e-5;
        case DType::Float64: return 1e-11;
        default: return 0;
    }
}

double largest_finite(const Tensor& x) {
    double largest = 0;
    for (const double value : x.to_vector<double>())
        largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
    return largest;
}

std::string difference(const Tensor& actual, const Tensor& expected, double allowed) {
    if (actual.shape() != expected.shape() || actual.dtype() != expected.dtype())
        return fmt::format("it is {} {}", to_string(actual.dtype()), to_string(actual.shape()));
    if (expected.dtype() == DType::Int64)
        return actual.to_vector<std::int64_t>() == expected.to_vector<std::int64_t>() ? "" : "the integers differ";
    const std::vector<double> got = actual.to_vector<double>();
    const std::vector<double> wanted = expected.to_vector<double>();
    for (std::size_t i = 0; i < got.size(); ++i) {
        if (got[i] == wanted[i] || std::abs(got[i] - wanted[i]) <= allowed) continue;
        if (std::isnan(got[i]) && std::isnan(wanted[i])) continue;
        return fmt::format("element {} of {} is {}; expected {} within {:.2g}", i, to_string(expected.shape()),
                           got[i], wanted[i], allowed);
    }
    return "";
}

std::string compare(const Device& device, const GpuCase& tried, bool runs_twice) {
    const Sample sample = [&] {
        const DeviceScope on_host{Device()};
        const SeedScope seed(1);
        return tried.sample();
    }();
    const ExactConvolutions without_winograd;
    const Tensors expected = results_on(Device(), sample);
    const std::int64_t downloads = detail::thread_transfers.downloads;
    const Tensors first = results_on(device, sample);
    const Tensors second = runs_twice ? results_on(device, sample) : first;
    if (first.size() != expected.size())
        return fmt::format("{} results; expected {}", first.size(), expected.size());

    double largest_gradient = 0;
    for (std::size_t i = 1; i < expected.size(); ++i)
        largest_gradient = std::max(largest_gradient, largest_finite(expected[i]));
    for (std::size_t i = 0; i < expected.size(); ++i) {
        const double tolerance = tried.tolerance > 0 ? tried.tolerance : tolerance_of(expected[i].dtype());
        const double size = largest_finite(expected[i]);
        // A gradient that cancels to nothing is all rounding from the others' scale.
        const bool cancels = i > 0 && size < tolerance * largest_gradient;
        std::string fault = difference(first[i], expected[i], tolerance * (cancels ? largest_gradient : size));
        if (const std::string change = difference(second[i], first[i], 0); fault.empty() && !change.empty())
            fault = "in a second run, " + change;
        if (!fault.empty())
            return fmt::format("{}: {}", i == 0 ? "the output" : fmt::format("gradient {}", i - 1), fault);
    }
    return detail::thread_transfers.downloads > downloads ? "" : "nothing was computed on the device";
}

}  // namespace

std::string fault_on(const Device& device, const GpuCase& tried, bool runs_twice) {
    try {
        return compare(device, tried, runs_twice);
    } catch (const Error& error) {
        return error.what();
    }
}

}  // namespace tilegrad::testing
