#include "tilegrad/ops/common/folding.hpp"

#include <algorithm>
#include <span>

#include "tilegrad/framework/copy.hpp"

namespace tilegrad::detail {

Tensor Folding::fold_index(const Tensor& index) const {
    Shape distinct = index.shape();
    const auto* const middle = std::ranges::find(order_, axis_);
    for (const auto side : {std::span(order_.begin(), middle), std::span(middle + 1, order_.end())}) {
        const auto repeats = [&](std::int64_t axis) { return index.strides()[axis] == 0 || distinct[axis] == 1; };
        if (index.numel() == 0 || !std::ranges::all_of(side, repeats)) continue;
        for (const std::int64_t axis : side) distinct[axis] = 1;
    }
    return fold(strided_view(index, distinct, index.strides()), DType::Int64);
}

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

Tensor along_axis(const Tensor& values, const Shape& shape, std::int64_t axis) {
    Shape broadcast(shape.size(), 1);
    broadcast[axis] = shape[axis];
    return values.reshape(broadcast);
}

}  // namespace tilegrad::detail
