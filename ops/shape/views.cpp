#include "tilegrad/ops/shape/views.hpp"

#include <algorithm>
#include <numeric>
#include <optional>

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/pass.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/strided_loop.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"

namespace tilegrad {
namespace detail {
namespace {

template <class Op>
Samples sample_of(const Op& op, const Shape& shape) {
    return {{[op](const Tensors& x) { return run_op(op, x[0]); }, {randn(shape, DType::Float64)}}};
}

Ints axis_numbers(int rank) {
    Ints axes(rank);
    std::iota(axes.begin(), axes.end(), 0);
    return axes;
}

/// The strides under which the data of `x` reads as `shape`, if there are any.
std::optional<Ints> strides_for(const Tensor& x, const Shape& shape) {
    if (x.is_contiguous()) return dense_strides(shape);
    // Each new axis has to lie within one run of evenly spaced elements.
    Shape runs = x.shape();
    Ints steps = x.strides();
    join_axes(axis_numbers(x.rank()), runs, {&steps, 1});
    Ints strides = shape;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        if (runs.back() == 1 && runs.size() > 1) {
            runs.pop_back();
            steps.pop_back();
        }
        if (runs.back() % shape[axis] != 0) return std::nullopt;
        strides[axis] = steps.back();
        runs.back() /= shape[axis];
        steps.back() *= shape[axis];
    }
    return strides;
}

struct Reshape {
    static constexpr std::string_view name = "reshape";
    static constexpr Saves saves = save::nothing;
    Shape shape;

    Shape resolved_for(const Tensor& x) const {
        Shape result = shape;
        auto* const unknown = std::find(result.begin(), result.end(), -1);
        if (unknown != result.end()) {
            require(std::count(unknown, result.end(), -1) == 1, name,
                    "shape {} has several -1; expected at most one", shape);
            *unknown = 1;
            const std::int64_t known = element_count(name, result);
            require(known > 0, name, "shape {} has both 0 and -1, which could be any length; state it", shape);
            *unknown = x.numel() / known;
        }
        require(element_count(name, result) == x.numel(), name,
                "shape {} has {} elements, which do not fill shape {}", x.shape(), x.numel(), shape);
        return result;
    }
    Tensor forward(const Tensor& x) const {
        const Shape result = resolved_for(x);
        if (const auto strides = strides_for(x, result)) return strided_view(x, result, *strides);
        return strided_view(converted(x, x.dtype(), Layout::ChannelsFirst), result, dense_strides(result));
    }
    static void backward(BackwardStep& step) {
        // Going back to the input's layout here keeps all earlier layers on their fast path.
        const Tensor dx = reshape(step.dy(), step.input_shape());
        step.give(0, step.input_layout() == Layout::ChannelsLast ? dx.to(Layout::ChannelsLast) : dx);
    }
    Attributes attributes() const { return {{"shape", shape}}; }
    static Samples samples() { return sample_of(Reshape{{2, -1, 5}}, {2, 3, 4, 5}); }
};

struct Permute {
    static constexpr std::string_view name = "permute";
    static constexpr Saves saves = save::nothing;
    Ints order;

    Tensor forward(const Tensor& x) const { return permuted_view(x, order); }
    void backward(BackwardStep& step) const {
        Ints inverse = order;
        for (std::int64_t axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
        step.give(0, run_op(Permute{inverse}, step.dy()));
    }
    Attributes attributes() const { return {{"order", order}}; }
    static Samples samples() { return sample_of(Permute{{2, 0, 3, 1}}, {2, 3, 4, 5}); }
};

/// Evenly spaced positions of one axis.
struct Positions {
    int axis;
    std::int64_t begin;
    std::int64_t count;
    std::int64_t step;

    Tensor view_of(const Tensor& x) const {
        Shape shape = x.shape();
        Ints strides = x.strides();
        shape[axis] = count;
        if (count > 1) strides[axis] *= step;
        return strided_view(x, shape, strides, begin * x.strides()[axis]);
    }
};

struct SliceView {
    static constexpr std::string_view name = "slice";
    static constexpr Saves saves = save::nothing;
    Positions positions;
    std::int64_t given_begin = 0;  ///< As the caller put them, which holds for other lengths too.
    std::int64_t given_end = 0;

    Tensor forward(const Tensor& x) const { return positions.view_of(x); }
    void backward(BackwardStep& step) const;
    Attributes attributes() const {
        return {{"axis", std::int64_t{positions.axis}},
                {"begin", given_begin},
                {"end", given_end},
                {"step", positions.step}};
    }
    static Samples samples() {
        return {{[](const Tensors& x) { return slice(x[0], 2, 1, -1, 2); }, {randn({2, 3, 7, 5}, DType::Float64)}}};
    }
};

/// Puts a slice back among zeros.
struct SliceBackward {
    static constexpr std::string_view name = "slice_backward";
    static constexpr Saves saves = save::nothing;
    Positions positions;
    Shape shape;
    Layout layout;

    Tensor forward(const Tensor& part) const {
        Tensor whole = new_tensor(name, shape, part.dtype(), layout);
        fill(name, 0, whole);
        copy(name, part, positions.view_of(whole));
        return whole;
    }
    void backward(BackwardStep& step) const { step.give(0, run_op(SliceView{positions}, step.dy())); }
    static Samples samples() {
        return sample_of(SliceBackward{{1, 1, 3, 2}, {2, 7, 4}, Layout::ChannelsFirst}, {2, 3, 4});
    }
};

void SliceView::backward(BackwardStep& step) const {
    // Padding each of many slices with zeros would take their number times the size of the whole.
    if (const Tensor* total = Pass::own_total(step, 0)) {
        const Tensor part = positions.view_of(*total);
        return copy(name, part + step.dy(), part);
    }
    step.give(0, run_op(SliceBackward{positions, step.input_shape(), step.input_layout()}, step.dy()));
}

struct Broadcast {
    static constexpr std::string_view name = "broadcast_to";
    static constexpr Saves saves = save::nothing;
    Shape shape;

    Tensor forward(const Tensor& x) const { return broadcast_view(name, x, shape); }
    static void backward(BackwardStep& step) { step.give(0, sum_to(step.dy(), step.input_shape())); }
    Attributes attributes() const { return {{"shape", shape}}; }
    static Samples samples() { return sample_of(Broadcast{{2, 3, 4, 5}}, {3, 1, 5}); }
};

struct Diagonal {
    static constexpr std::string_view name = "diagonal";
    static constexpr Saves saves = save::nothing;
    std::int64_t offset;

    /// Of the last two axes.
    Tensor forward(const Tensor& x) const {
        Shape shape = x.shape();
        Ints strides = x.strides();
        const std::size_t rows = shape.size() - 2;
        const std::int64_t shift = std::clamp(offset, -shape[rows], shape.back());
        const std::int64_t row = std::max<std::int64_t>(-shift, 0);
        const std::int64_t column = std::max<std::int64_t>(shift, 0);
        const std::int64_t start = row * strides[rows] + column * strides.back();
        shape[rows] = std::min(shape[rows] - row, shape.back() - column);
        strides[rows] += strides.back();
        shape.pop_back();
        strides.pop_back();
        return strided_view(x, shape, strides, shape.back() == 0 ? 0 : start);
    }
    void backward(BackwardStep& step) const {
        const Tensor dx = zeros(step.input_shape(), step.dy().dtype());
        run_op(*this, dx).copy_from(step.dy());
        // An outer tape records no write of nothing.
        step.give(0, step.dy().numel() == 0 ? dx + sum(step.dy()) : dx);
    }
    Attributes attributes() const { return {{"offset", offset}}; }
    static Samples samples() { return sample_of(Diagonal{-1}, {2, 3, 4, 5}); }
};

}  // namespace

TILEGRAD_REGISTER_OPS(views, Reshape, Permute, SliceView, SliceBackward, Broadcast, Diagonal);

}  // namespace detail

using detail::checked_axis;
using detail::require;

Tensor reshape(const Tensor& x, const Shape& shape) { return run_op(detail::Reshape{shape}, x); }

Tensor flatten(const Tensor& x, std::int64_t first, std::int64_t last) {
    if (x.rank() == 0) return reshape(x, {1});
    const int begin = checked_axis("flatten", first, x.rank());
    const int end = checked_axis("flatten", last, x.rank()) + 1;
    require(begin < end, "flatten", "the first axis, {}, comes after the last, {}", first, last);
    Shape shape = x.shape();
    shape[begin] = std::accumulate(shape.begin() + begin, shape.begin() + end, std::int64_t{1}, std::multiplies());
    shape.erase(shape.begin() + begin + 1, shape.begin() + end);
    return reshape(x, shape);
}

Tensor squeeze(const Tensor& x, std::int64_t axis) {
    const int dropped = checked_axis("squeeze", axis, x.rank());
    Shape shape = x.shape();
    require(shape[dropped] == 1, "squeeze", "axis {} of shape {} has length {}; expected 1", axis, shape,
            shape[dropped]);
    shape.erase(shape.begin() + dropped);
    return reshape(x, shape);
}

Tensor unsqueeze(const Tensor& x, std::int64_t axis) {
    Shape shape = x.shape();
    shape.insert(shape.begin() + checked_axis("unsqueeze", axis, x.rank() + 1), 1);
    return reshape(x, shape);
}

Tensor permute(const Tensor& x, const Ints& order) {
    require(std::ssize(order) == x.rank(), "permute", "order {} has {} axes; expected the {} of shape {}", order,
            order.size(), x.rank(), x.shape());
    return run_op(detail::Permute{detail::checked_axes("permute", order, x.rank())}, x);
}

Tensor transpose(const Tensor& x, std::int64_t a, std::int64_t b) {
    Ints order = detail::axis_numbers(x.rank());
    std::swap(order[checked_axis("transpose", a, x.rank())], order[checked_axis("transpose", b, x.rank())]);
    return run_op(detail::Permute{order}, x);
}

Tensor slice(const Tensor& x, std::int64_t axis, std::int64_t begin, std::int64_t end, std::int64_t step) {
    const int along = checked_axis("slice", axis, x.rank());
    require(step > 0, "slice", "got step {}; expected a positive one. To reverse an axis, use flip", step);
    const std::int64_t length = x.shape()[along];
    const auto clipped = [&](std::int64_t position) {
        return std::clamp<std::int64_t>(position < 0 ? position + length : position, 0, length);
    };
    const std::int64_t count = detail::ceil_div(std::max<std::int64_t>(clipped(end) - clipped(begin), 0), step);
    return run_op(detail::SliceView{{along, clipped(begin), count, step}, begin, end}, x);
}

Tensor select(const Tensor& x, std::int64_t axis, std::int64_t index) {
    const std::int64_t length = x.shape()[checked_axis("select", axis, x.rank())];
    require(index >= -length && index < length, "select", "index {} is out of range for axis {} of shape {}", index,
            axis, x.shape());
    return squeeze(slice(x, axis, index, index == -1 ? INT64_MAX : index + 1), axis);
}

Tensor movedim(const Tensor& x, std::int64_t source, std::int64_t destination) {
    Ints order = detail::axis_numbers(x.rank());
    const int moved = checked_axis("movedim", source, x.rank());
    order.erase(order.begin() + moved);
    order.insert(order.begin() + checked_axis("movedim", destination, x.rank()), moved);
    return permute(x, order);
}

Tensor diagonal(const Tensor& x, std::int64_t offset, std::int64_t a, std::int64_t b) {
    const Ints pair = detail::checked_axes("diagonal", {a, b}, x.rank());
    Ints order;
    for (int axis = 0; axis < x.rank(); ++axis) {
        if (axis != pair[0] && axis != pair[1]) order.push_back(axis);
    }
    order.insert(order.end(), pair.begin(), pair.end());
    return run_op(detail::Diagonal{offset}, permute(x, order));
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) { return run_op(detail::Broadcast{shape}, x); }

Tensor Tensor::operator[](std::int64_t index) const& { return select(0, index); }

Tensor Tensor::expand(const Shape& shape) const {
    Shape stated = shape;
    for (int back = 1; back <= std::min<std::int64_t>(rank(), std::ssize(shape)); ++back) {
        if (std::int64_t& length = stated[stated.size() - back]; length == -1) length = size(-back);
    }
    return broadcast_to(stated);
}

Tensor Tensor::t() const {
    require(rank() <= 2, "t", "the tensor has shape {}; expected at most two axes. transpose() swaps the last two",
            shape());
    return rank() == 2 ? transpose() : *this;
}

Tensor Tensor::squeeze() const {
    Shape kept;
    for (const std::int64_t length : shape()) {
        if (length != 1) kept.push_back(length);
    }
    return reshape(kept);
}

}  // namespace tilegrad
