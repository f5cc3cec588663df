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

/// The input that has the shape of the result and an order in memory of its own, if there is one.
const Tensor* model_among(std::string_view op, TensorRefs inputs, Shape& shape) {
    shape = inputs[0]->shape();
    for (const Tensor* x : inputs.subspan(1)) shape = broadcast_shapes(op, shape, x->shape());
    const auto model =
        std::ranges::find_if(inputs, [&](const Tensor* x) { return x->shape() == shape && !repeats_elements(*x); });
    return model == inputs.end() ? nullptr : *model;
}

/// The output of `map`, not yet written.
Tensor result_for(std::string_view op, TensorRefs inputs, DType dtype, bool reuse_first) {
    const Tensor& first = *inputs[0];
    const TensorBody& body = first.body();
    // Tiny ops spend their time here, so the usual case is told apart first.
    bool is_usual = body.row_major;
    for (const Tensor* x : inputs.subspan(1)) is_usual = is_usual && x->shape() == body.shape;
    if (!is_usual) [[unlikely]] {
        Shape shape;
        const Tensor* model = model_among(op, inputs, shape);
        if (model == nullptr) return new_tensor(op, shape, dtype);
        if (model != &first || !is_dense(first)) return new_tensor_like(*model, dtype);
    }
    const bool reuses = reuse_first && body.dtype == dtype && is_sole_owner(first) && !first.requires_grad();
    return reuses ? alias(first) : new_tensor_like(first, dtype);
}

}  // namespace

Tensor map(const Formula& formula, std::string_view name, const MapOptions& options, TensorRefs inputs) {
    const DType dtype = options.dtype ? *options.dtype : promoted_dtype(formula, inputs);
    DType compute = compute_dtype(dtype);
    for (int i = 0; i < formula.constants; ++i) {
        if (is_floating(dtype) && !fits_float32(options.constants[i])) compute = DType::Float64;
    }
    Tensor result = result_for(name, inputs, options.result.value_or(dtype), options.reuse_first);
    const Tensor* const outputs[] = {&result};
    submit({name, primitive::Map{&formula, compute, options.constants}, inputs, outputs});
    return result;
}

}  // namespace tilegrad::detail
