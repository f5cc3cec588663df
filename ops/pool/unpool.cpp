#include <algorithm>

#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/ops/common/batch_axis.hpp"
#include "tilegrad/ops/pool/positions.hpp"
#include "tilegrad/ops/pool/windows.hpp"

namespace tilegrad::detail {
namespace {

constexpr std::string_view unpool_name = "max_unpool";

/// Puts values at positions of which no two are the same. Its backward is the same op, with the positions inverted.
struct MaxUnpoolBackward {
    static constexpr std::string_view name = "max_unpool_backward";
    static constexpr Saves saves = save::nothing;
    Tensor positions;
    Shape shape;
    Layout layout;

    Tensor forward(const Tensor& x) const {
        return place(name, converted(x, x.dtype(), layout), positions, shape, layout);
    }
    void backward(BackwardStep& step) const { give_gradient(step, positions, shape, layout); }
    static Samples samples() {
        const auto pick = [](const Tensors& x) {
            const Tensor where = from_vector<std::int64_t>({-1, 2, 0, -1, 1, -1, -1, 0}, {1, 2, 4});
            return run_op(MaxUnpoolBackward{where, {1, 2, 3}, Layout::ChannelsFirst}, x[0]);
        };
        return {{pick, {randn({1, 2, 4}, DType::Float64)}}};
    }

    /// The rule for an op that put its input at `where`, in a tensor of `lengths`.
    static void give_gradient(BackwardStep& step, const Tensor& where, const Shape& lengths, Layout order) {
        step.give(0, run_op(MaxUnpoolBackward{invert_positions(name, where, lengths, order), where.shape(), order},
                            step.dy()));
    }
};

struct MaxUnpool {
    static constexpr std::string_view name = unpool_name;
    static constexpr Saves saves = save::nothing;
    Shape shape;
    Layout layout;
    IndexNumbering numbering;
    Tensor positions;

    Tensor forward(const Tensor& x, const Tensor& indices) {
        element_count(name, shape);
        positions = to_positions(name, converted(indices, DType::Int64, layout), shape, layout, numbering);
        return place(name, converted(x, x.dtype(), layout), positions, shape, layout);
    }
    void backward(BackwardStep& step) const { MaxUnpoolBackward::give_gradient(step, positions, shape, layout); }
    Attributes attributes() const {
        return {{"size", Ints(shape.begin() + 2, shape.end())}, {"numbering", std::string(to_string(numbering))}};
    }
    static Samples samples() {
        const auto unpool = [](const Tensors& x) { return max_unpool(x[0], x[1], {.kernel = {2}}); };
        return {{unpool, {randn({2, 3, 2, 3}, DType::Float64), randint(0, 24, {2, 3, 2, 3})}}};
    }
};

/// The spatial lengths that the windows of `options` span. If `size` is given, it must be within a stride of them.
Ints spanned_size(const Tensor& x, const PoolOptions& options, const Ints& size) {
    const int rank = x.rank() - 2;
    // The checks of the options need an input, and this one fits every window.
    const Window window = resolve_window(unpool_name, Shape(x.shape().size(), max_elements),
                                         {options.kernel, options.stride.empty() ? options.kernel : options.stride,
                                          options.padding, options.dilation, options.auto_pad, options.ceil_mode});
    const bool same = options.auto_pad == AutoPad::SameUpper || options.auto_pad == AutoPad::SameLower;
    Ints lengths;
    for (int i = 0; i < rank; ++i) {
        const WindowAxis& axis = window[i];
        const std::int64_t windows = x.size(i + 2);
        require(windows <= max_elements / axis.stride, unpool_name,
                "stride {} is too large for an input of shape {}", axis.stride, x.shape());
        const std::int64_t spanned =
            same ? windows * axis.stride
                 : (windows - 1) * axis.stride + axis.extent() - axis.pad_begin - axis.pad_end;
        require(spanned > 0 || !size.empty(), unpool_name,
                "padding {} leaves nothing of axis {} for an input of shape {}", options.padding, i + 2, x.shape());
        require(size.empty() || std::abs(size[i] - spanned) < axis.stride, unpool_name,
                "size {} does not pool to shape {}: axis {} should have {} to {} positions", size, x.shape(), i + 2,
                spanned - axis.stride + 1, spanned + axis.stride - 1);
        lengths.push_back(spanned);
    }
    return lengths;
}

Shape unpooled_shape(const Tensor& x, const PoolOptions& options, const Ints& size) {
    reject_average_options(unpool_name, options);
    require_batch_axis(unpool_name, "kernel", options.kernel, x.shape());
    require_batch_axis(unpool_name, "size", size, x.shape());
    Ints lengths = size.empty() ? size : per_axis(unpool_name, "size", size, x.rank() - 2, 1);
    require(std::ranges::all_of(lengths, [](std::int64_t length) { return length >= 1 && length <= max_elements; }),
            unpool_name, "size must be from 1 to {} on every axis, got {}", max_elements, size);
    const bool has_options = !options.kernel.empty() || !options.stride.empty() || !options.padding.empty() ||
                             !options.dilation.empty() || options.auto_pad != AutoPad::NotSet || options.ceil_mode;
    if (size.empty() || has_options) {
        const Ints spanned = spanned_size(x, options, lengths);
        if (size.empty()) lengths = spanned;
    }
    element_count(unpool_name, lengths);
    lengths.insert(lengths.begin(), x.shape().begin(), x.shape().begin() + 2);
    return lengths;
}

}  // namespace

TILEGRAD_REGISTER_OPS(max_unpool, MaxUnpool, MaxUnpoolBackward);

}  // namespace tilegrad::detail

namespace tilegrad {

Tensor max_unpool(const Tensor& x, const Tensor& indices, const PoolOptions& options, const Ints& size,
                  IndexNumbering numbering) {
    using detail::unpool_name;
    detail::require_spatial(unpool_name, x);
    if (!indices.defined()) detail::fail_on_empty_input(unpool_name, 1);
    detail::require(indices.dtype() == DType::Int64 || indices.dtype() == DType::Int32, unpool_name,
                    "expected int64 or int32 indices, got {}", indices.dtype());
    detail::require(indices.shape() == x.shape(), unpool_name,
                    "the indices have shape {}, but the input has shape {}", indices.shape(), x.shape());
    return run_op(detail::MaxUnpool{detail::unpooled_shape(x, options, size), x.layout(), numbering}, x, indices);
}

}  // namespace tilegrad
