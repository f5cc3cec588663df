#include "tilegrad/framework/formula/formula.hpp"

#include <algorithm>

#include "tilegrad/framework/primitives/call.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

DType promoted_dtype(const Formula& formula, TensorRefs inputs) {
    DType dtype = inputs[0]->dtype();
    for (const Tensor* x : inputs.subspan(1)) {
        if (x->dtype() == dtype) continue;
        dtype = inputs.size() == 2 ? result_dtype(*inputs[0], *x) : promote(dtype, x->dtype());
    }
    return formula.integers ? dtype : floating_dtype(dtype);
}

bool is_spare(const Tensor& x) { return is_sole_owner(x) && !x.requires_grad(); }

/// The output of `map`, not yet written.
Tensor result_for(std::string_view op, TensorRefs inputs, DType dtype, bool reuse_first) {
    const Tensor& first = *inputs[0];
    Shape shape = first.shape();
    for (const Tensor* x : inputs.subspan(1)) shape = broadcast_shapes(op, shape, x->shape());
    const auto model =
        std::ranges::find_if(inputs, [&](const Tensor* x) { return x->shape() == shape && !repeats_elements(*x); });
    if (model == inputs.end()) return new_tensor(op, shape, dtype);
    const bool reuses =
        reuse_first && *model == &first && first.dtype() == dtype && is_spare(first) && is_dense(first);
    return reuses ? alias(first) : new_tensor_like(**model, dtype);
}

bool needs_float64(const Formula& formula, const Constants& constants) {
    for (int i = 0; i < formula.constants; ++i) {
        if (!fits_float32(constants[i])) return true;
    }
    return false;
}

[[gnu::noinline]] Tensor map_any(const Formula& formula, std::string_view name, const MapOptions& options,
                                 TensorRefs inputs) {
    const DType dtype = options.dtype ? *options.dtype : promoted_dtype(formula, inputs);
    const DType compute =
        is_floating(dtype) && needs_float64(formula, options.constants) ? DType::Float64 : compute_dtype(dtype);
    Tensor result = result_for(name, inputs, options.result.value_or(dtype), options.reuse_first);
    const Tensor* const outputs[] = {&result};
    submit({name, primitive::Map{&formula, compute, options.constants}, inputs, outputs});
    return result;
}

}  // namespace

Tensor map(const Formula& formula, std::string_view name, const MapOptions& options, TensorRefs inputs) {
    // Row-major floats of one shape have nothing to promote or broadcast, which is most of a tiny op's time.
    const Tensor& first = *inputs[0];
    const TensorBody& model = first.body();
    const DType dtype = model.dtype;
    bool is_plain =
        model.row_major && !options.dtype && !options.result &&
        (dtype == DType::Float32 ? !needs_float64(formula, options.constants) : dtype == DType::Float64);
    for (std::size_t i = 1; is_plain && i < inputs.size(); ++i) {
        const TensorBody& x = inputs[i]->body();
        is_plain = x.row_major && x.dtype == dtype && x.shape == model.shape;
    }
    if (!is_plain) return map_any(formula, name, options, inputs);
    Tensor result = options.reuse_first && is_spare(first) ? alias(first) : new_tensor_like(first, dtype);
    const Tensor* const outputs[] = {&result};
    submit({name, primitive::Map{&formula, dtype, options.constants, true}, inputs, outputs});
    return result;
}

}  // namespace tilegrad::detail
