#include "tilegrad/ops/elementwise/user_formula.hpp"

#include <algorithm>

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/primitives/call.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {

Tensor map_if_fused(std::string_view name, const Formula& formula, TensorRefs inputs, const Constants& constants) {
    bool needs_float64 = !std::ranges::all_of(constants, fits_float32);
    bool is_recorded = needs_composed_ops();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (!inputs[i]->defined()) fail_on_empty_input(name, i);
        require_floating(name, "input", *inputs[i]);
        needs_float64 |= inputs[i]->dtype() == DType::Float64;
        is_recorded |= is_tracked(*inputs[i]);
    }
    const primitive::Map call{&formula, needs_float64 ? DType::Float64 : DType::Float32};
    return is_recorded || !is_supported(call, {}) ? Tensor() : map(formula, name, {.constants = constants}, inputs);
}

}  // namespace tilegrad::detail
