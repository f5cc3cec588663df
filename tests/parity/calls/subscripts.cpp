// Reads and writes of x[{...}]. tools/parity/suites/subscripts.py draws them, and describes the options.
#include "parity/calls.hpp"
#include "tilegrad/tilegrad.hpp"

namespace tilegrad::parity {
namespace {

Subscript subscript_of(const Json& entry, const Tensors& inputs) {
    if (entry.is_number()) return entry.get<std::int64_t>();
    if (entry.is_object()) return inputs.at(entry["input"].get<std::size_t>());
    if (!entry.is_array()) return entry.is_null() ? NewAxis : Ellipsis;
    const auto bound = [&](int i) {
        return entry[i].is_null() ? std::nullopt : std::optional(entry[i].get<std::int64_t>());
    };
    return Slice(bound(0), bound(1), entry[2].get<std::int64_t>());
}

Outputs apply_subscripts(const Tensors& x, const Json& options) {
    std::vector<Subscript> at;
    for (const Json& entry : options["subscripts"]) at.push_back(subscript_of(entry, x));
    const std::string action = options["action"];
    Tensor y = x[0].clone();
    if (action == "read") return Tensor(y[at]);
    if (action == "=") y[at] = x[1];
    if (action == "fill") y[at] = 1.5;
    if (action == "+=") y[at] += x[1];
    if (action == "*=") y[at] *= x[1];
    if (action == "= without a tape") {
        const NoGrad no_grad;
        y = y.clone();
        y[at] = x[1];
    }
    return y;
}

const Calls subscripts({{"subscripts.apply", apply_subscripts}});

}  // namespace
}  // namespace tilegrad::parity
