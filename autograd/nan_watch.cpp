#include "tilegrad/autograd/nan_watch.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "tilegrad/autograd/checker/values.hpp"
#include "tilegrad/framework/fail.hpp"

namespace tilegrad {
namespace detail {
namespace {

/// What and where the first bad element of `x` is.
std::optional<std::string> first_bad(const Tensor& x, const NanOptions& options) {
    if (!x.defined() || !is_floating(x.dtype())) return std::nullopt;
    const auto values = x.to_vector<double>();
    const auto bad = std::ranges::find_if(
        values, [&](double v) { return options.infinity ? !std::isfinite(v) : std::isnan(v); });
    if (bad == values.end()) return std::nullopt;
    return fmt::format("{} at {}", std::isnan(*bad) ? "a NaN" : "an infinity",
                       checker::bracketed(checker::unravel(bad - values.begin(), x.shape())));
}

std::string describe_input(std::size_t position, const Tensor& x, const NanOptions& options) {
    const std::string head =
        fmt::format("; input {}, {} {},", position, to_string(x.dtype()), to_string(x.shape()));
    if (const auto bad = first_bad(x, options)) return fmt::format("{} already had {}", head, *bad);
    if (x.numel() == 0) return head + " is empty";
    const auto [low, high] = std::ranges::minmax(x.to_vector<double>());
    return fmt::format("{} lies in [{:g}, {:g}]", head, low, high);
}

}  // namespace

const NanWatch* NanWatch::current() {
    for (const OpObserver* observer = innermost_observer; observer != nullptr; observer = observer->outer()) {
        if (const auto* watch = dynamic_cast<const NanWatch*>(observer)) return watch;
    }
    return nullptr;
}

void NanWatch::after(const OpCall& call) {
    if (call.depth > 0 || running_rules_ > 0) return;
    for (std::size_t output = 0; output < call.outputs.size(); ++output) {
        const auto bad = first_bad(call.outputs[output], options_);
        if (!bad) continue;
        std::string inputs;
        for (std::size_t i = 0; i < call.inputs.size(); ++i) {
            if (call.inputs[i]->defined()) inputs += describe_input(i, *call.inputs[i], options_);
        }
        fail(call.name(), "it produced {} of output {}{}", *bad, output, inputs);
    }
}

void NanWatch::check_gradient(std::string_view op, std::size_t input, const Tensor& gradient) const {
    if (const auto bad = first_bad(gradient, options_)) {
        fail(op, "its backward rule produced {} of the gradient of input {}, which has shape {}", *bad, input,
             gradient.shape());
    }
}

}  // namespace detail

StopAtNan::StopAtNan(NanOptions options) : watch_(std::make_unique<detail::NanWatch>(options)) {}
StopAtNan::~StopAtNan() = default;

}  // namespace tilegrad
