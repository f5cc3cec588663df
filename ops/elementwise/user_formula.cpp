#include "tilegrad/ops/elementwise/user_formula.hpp"

#include <algorithm>

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/primitives/call.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/shape/views.hpp"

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
    if (is_recorded || !is_supported(call, {})) return {};
    // An op that is given such a number computes in float64.
    const auto fits = [](const Expression::Node& node) { return fits_float32(node.value); };
    if (!needs_float64 && !std::ranges::all_of(formula.trace().nodes, fits)) return {};
    return map(formula, name, {.constants = constants}, inputs);
}

Tensor like_fused(std::string_view name, const Tensor& result, TensorRefs inputs) {
    Shape shape = result.shape();
    bool is_input = false;
    for (const Tensor* x : inputs) {
        shape = broadcast_shapes(name, shape, x->shape());
        is_input |= x->body().storage == result.body().storage;
    }
    return is_input || shape != result.shape() ? broadcast_to(result, shape).clone() : result;
}

}  // namespace tilegrad::detail
