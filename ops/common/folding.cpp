#include "tilegrad/ops/common/folding.hpp"

#include "tilegrad/framework/copy.hpp"

namespace tilegrad::detail {

bool lines_fit(const Tensor& x, int axis) {
    bool is_innermost = true;
    const Ints order = memory_order(x.shape(), x.strides());
    for (auto inner = order.rbegin(); *inner != axis; ++inner) is_innermost &= x.shape()[*inner] <= 1;
    // Only the shape and the dtype count.
    const Tensor line = strided_view(x, {1, x.shape()[axis], is_innermost ? 1 : 2}, {0, 0, 0});
    return is_supported(Lines{Lines::Kind::Softmax}, {line});
}

Tensor per_position(const Tensor& values, DType dtype) {
    if (!values.defined()) return {};
    return strided_view(converted(values, dtype, Layout::ChannelsFirst), {1, values.numel(), 1}, {0, 1, 0});
}

}  // namespace tilegrad::detail
