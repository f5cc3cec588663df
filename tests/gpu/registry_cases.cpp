#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "gpu/cases.hpp"

namespace tilegrad::testing {
namespace {

bool runs(const Sample& sample) {
    try {
        sample.function(sample.inputs);
        return true;
    } catch (const Error&) {
        return false;
    }
}

/// `sample` with rows drawn from its own. The first inputs that have as many rows grow alike, as many as the op
/// takes.
Sample grown(const Sample& sample, std::int64_t elements) {
    if (sample.inputs.empty() || sample.inputs[0].rank() == 0 || sample.inputs[0].numel() == 0) return sample;
    const std::int64_t rows = sample.inputs[0].size(0);
    const Tensor drawn = randint(0, rows, {rows * std::max<std::int64_t>(elements / sample.inputs[0].numel(), 1)});
    for (std::size_t count = sample.inputs.size(); count > 0; --count) {
        Sample larger = sample;
        for (Tensor& x : std::span(larger.inputs).first(count)) {
            if (x.defined() && x.rank() > 0 && x.size(0) == rows) x = index_select(x, 0, drawn).contiguous();
        }
        if (runs(larger)) return larger;
    }
    return sample;
}

}  // namespace

GpuCases registry_cases(DType dtype, Layout layout, std::int64_t elements) {
    const DeviceScope on_host{Device()};
    GpuCases cases;
    for (const RegisteredOp& op : registered_ops()) {
        const std::size_t count = op.samples().size();
        for (std::size_t i = 0; i < count; ++i) {
            cases.push_back({fmt::format("{} {} {} {}", op.name, i, to_string(dtype), to_string(layout)), [=] {
                                 Sample sample = grown(op.samples()[i], elements);
                                 for (Tensor& x : sample.inputs) {
                                     if (x.defined()) x = (is_floating(x.dtype()) ? x.to(dtype) : x).to(layout);
                                 }
                                 return sample;
                             }});
        }
    }
    return cases;
}

}  // namespace tilegrad::testing
