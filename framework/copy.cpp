#include "tilegrad/framework/copy.hpp"

#include "tilegrad/framework/primitives/call.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {

void copy(std::string_view op, const Tensor& source, const Tensor& target) {
    if (source.shape() != target.shape()) return copy(op, broadcast_view(op, source, target.shape()), target);
    const Tensor* const inputs[] = {&source};
    const Tensor* const outputs[] = {&target};
    submit({op, primitive::Copy{}, inputs, outputs});
}

void fill(std::string_view op, Number value, const Tensor& target) {
    const Tensor* const outputs[] = {&target};
    submit({op, primitive::Fill{primitive::Fill::Constant{value}}, {}, outputs});
}

Tensor converted(const Tensor& x, DType dtype) {
    if (x.dtype() == dtype) return x;
    Tensor result = new_tensor_like(x, dtype);
    copy("cast", x, result);
    return result;
}

Tensor converted(const Tensor& x, DType dtype, Layout layout) {
    if (x.dtype() == dtype && x.is_contiguous(layout)) return x;
    Tensor result = new_tensor("copy", x.shape(), dtype, layout);
    copy("copy", x, result);
    return result;
}

}  // namespace tilegrad::detail
