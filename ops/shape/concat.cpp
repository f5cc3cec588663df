#include "tilegrad/ops/shape/concat.hpp"

#include <algorithm>

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad {
namespace detail {
namespace {

struct Concat {
    static constexpr std::string_view name = "concat";
    static constexpr Saves saves = save::nothing;
    int axis;
    Ints starts;  ///< Where each part begins, and where the last ends.

    Tensor forward(const Tensors& parts) const {
        Shape shape = parts[0].shape();
        shape[axis] = starts.back();
        DType dtype = parts[0].dtype();
        for (const Tensor& part : parts) dtype = promote(dtype, part.dtype());
        const Layout layout = std::ranges::max_element(parts, {}, &Tensor::numel)->layout();
        Tensor result = new_tensor(name, shape, dtype, layout);
        for (std::size_t i = 0; i < parts.size(); ++i) {
            copy(name, parts[i], narrowed_view(result, axis, starts[i], starts[i + 1] - starts[i]));
        }
        return result;
    }
    void backward(BackwardStep& step) const {
        for (int i = 0; i < step.input_count(); ++i) {
            if (step.needs(i)) step.give(i, slice(step.dy(), axis, starts[i], starts[i + 1]));
        }
    }
    Attributes attributes() const { return {{"axis", std::int64_t{axis}}}; }
    static Samples samples() {
        return {{[](const Tensors& x) { return concat(x, 1); },
                 {randn({2, 3, 4, 5}, DType::Float64), randn({2, 2, 4, 5}, DType::Float64)}},
                {[](const Tensors& x) { return concat({x[0], x[1], x[0]}, -1); },
                 {randn({3, 2}, DType::Float64), randn({3, 5}, DType::Float64)}}};
    }
};

}  // namespace

TILEGRAD_REGISTER_OPS(concat, Concat);

}  // namespace detail

Tensor concat(const Tensors& parts, std::int64_t axis) {
    detail::require(!parts.empty(), "concat", "got no tensors; expected at least one");
    detail::Concat op{detail::checked_axis("concat", axis, parts[0].rank()), {0}};
    for (std::size_t i = 0; i < parts.size(); ++i) {
        if (!parts[i].defined()) detail::fail_on_empty_input("concat", i);
        Shape expected = parts[0].shape();
        if (parts[i].rank() == parts[0].rank()) expected[op.axis] = parts[i].shape()[op.axis];
        detail::require(parts[i].shape() == expected, "concat",
                        "tensor {} has shape {} and tensor 0 has {}; expected them to differ only along axis {}", i,
                        parts[i].shape(), parts[0].shape(), axis);
        op.starts.push_back(op.starts.back() + expected[op.axis]);
    }
    return run_op(std::move(op), parts);
}

}  // namespace tilegrad
