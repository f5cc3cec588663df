#include "tilegrad/autograd/checker/closeness.hpp"

#include <algorithm>
#include <cmath>

#include "tilegrad/autograd/checker/values.hpp"
#include "tilegrad/framework/format.hpp"

namespace tilegrad::detail::checker {

CaseResult compare_tensors(std::string name, const Tensor& actual, const Tensor& expected, Closeness closeness) {
    if (actual.shape() != expected.shape()) {
        return {std::move(name), false,
                fmt::format("shape {}, expected {}", to_string(actual.shape()), to_string(expected.shape()))};
    }
    const bool exact = closeness.absolute == 0 && closeness.relative == 0;
    // Doubles cannot tell large integers apart.
    if (exact && actual.dtype() == DType::Int64 && expected.dtype() == DType::Int64) {
        const auto got = actual.to_vector<std::int64_t>();
        const auto wanted = expected.to_vector<std::int64_t>();
        if (const auto [a, b] = std::ranges::mismatch(got, wanted); a != got.end()) {
            const Ints index = unravel(a - got.begin(), actual.shape());
            return {std::move(name), false, fmt::format("element {} is {}, expected {}", bracketed(index), *a, *b)};
        }
    }
    const Values got = actual.to_vector<double>();
    const Values wanted = expected.to_vector<double>();
    const bool sign_counts = exact && is_floating(actual.dtype());
    std::int64_t wrong = 0;
    std::size_t worst = 0;
    double worst_error = 0;
    double largest_error = 0;
    for (std::size_t i = 0; i < got.size(); ++i) {
        if (std::isnan(got[i]) && std::isnan(wanted[i])) continue;
        if (got[i] == wanted[i] && (!sign_counts || std::signbit(got[i]) == std::signbit(wanted[i]))) continue;
        const double error = std::isfinite(got[i] - wanted[i]) ? std::abs(got[i] - wanted[i]) : infinity;
        largest_error = std::max(largest_error, error);
        if (!exact && error < infinity && error <= closeness.absolute + closeness.relative * std::abs(wanted[i]))
            continue;
        if (wrong++ == 0 || error > worst_error) {
            worst = i;
            worst_error = error;
        }
    }
    if (wrong == 0) {
        return {std::move(name), true, largest_error == 0 ? "equal" : fmt::format("within {:.1e}", largest_error)};
    }
    return {std::move(name), false,
            fmt::format("{} of {} elements differ; the worst, {}, is {}, expected {}", wrong, got.size(),
                        bracketed(unravel(static_cast<std::int64_t>(worst), actual.shape())), got[worst],
                        wanted[worst])};
}

std::string describe(const DeviceOptions& device) {
    return fmt::format("{}{} tiles of {} KiB", device.isolated ? "isolated, " : "", device.tiles,
                       device.tile_memory / 1024);
}

}  // namespace tilegrad::detail::checker
