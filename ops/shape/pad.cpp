#include <algorithm>

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail {
namespace {

std::string_view to_string(PadMode mode) {
    constexpr std::string_view names[] = {"constant", "reflect", "replicate", "circular"};
    return names[static_cast<int>(mode)];
}

/// How much goes before and after each axis. No amount is negative.
struct Padding {
    Ints before;
    Ints after;
    PadMode mode;

    /// The part of `padded` that lies inside the borders of the axes from `first_axis` on.
    Tensor inside(Tensor padded, int first_axis) const {
        for (int axis = first_axis; axis < padded.rank(); ++axis) {
            if (before[axis] + after[axis] > 0)
                padded = slice(padded, axis, before[axis], padded.size(axis) - after[axis]);
        }
        return padded;
    }

    /// Calls `visit(border, source)` for both ends of `axis` of `region`. The source is what the border shows,
    /// before any mirroring or repeating.
    template <class Visit>
    void for_each_border(const Tensor& region, int axis, const Visit& visit) const {
        const std::int64_t begin = before[axis];
        const std::int64_t end = region.size(axis) - after[axis];
        for (const bool leading : {true, false}) {
            const std::int64_t width = leading ? before[axis] : after[axis];
            if (width == 0) continue;
            Tensor source;
            if (mode == PadMode::Reflect)
                source = narrowed_view(region, axis, leading ? begin + 1 : end - 1 - width, width);
            if (mode == PadMode::Replicate) source = narrowed_view(region, axis, leading ? begin : end - 1, 1);
            if (mode == PadMode::Circular)
                source = narrowed_view(region, axis, leading ? end - width : begin, width);
            visit(narrowed_view(region, axis, leading ? 0 : end, width), source);
        }
    }

    Attributes attributes() const {
        return {{"before", before}, {"after", after}, {"mode", std::string(to_string(mode))}};
    }
};

struct Pad {
    static constexpr std::string_view name = "pad";
    static constexpr Saves saves = save::nothing;
    Padding padding;
    Number value = 0;

    Tensor forward(const Tensor& x) const {
        Shape shape = x.shape();
        for (int axis = 0; axis < x.rank(); ++axis) {
            const std::int64_t widest = std::max(padding.before[axis], padding.after[axis]);
            const std::int64_t limit = this->limit(shape[axis]);
            require(widest <= limit, name, "in {} mode, axis {} of shape {} can be padded by at most {}, not by {}",
                    to_string(padding.mode), axis, x.shape(), limit, widest);
            shape[axis] += padding.before[axis] + padding.after[axis];
        }
        Tensor y = new_tensor(name, shape, x.dtype(), memory_order(x.shape(), x.strides()));
        copy(name, x, padding.inside(y, 0));
        for (int axis = 0; axis < x.rank(); ++axis) {
            padding.for_each_border(
                padding.inside(y, axis + 1), axis, [&](const Tensor& border, const Tensor& source) {
                    if (padding.mode == PadMode::Constant) {
                        border.fill(value);
                    } else {
                        copy(name, padding.mode == PadMode::Reflect ? flip(source, {axis}) : source, border);
                    }
                });
        }
        return y;
    }

    /// The most that one end of an axis can be padded by.
    std::int64_t limit(std::int64_t length) const {
        if (padding.mode == PadMode::Constant || (padding.mode == PadMode::Replicate && length > 0))
            return max_elements;
        return padding.mode == PadMode::Reflect ? std::max<std::int64_t>(length - 1, 0) : length;
    }

    void backward(BackwardStep& step) const;

    Attributes attributes() const {
        Attributes all = padding.attributes();
        all.push_back({"value", value.real()});
        return all;
    }
    static Samples samples() {
        Samples all;
        for (const PadMode mode : {PadMode::Constant, PadMode::Reflect, PadMode::Replicate, PadMode::Circular}) {
            all.push_back({[mode](const Tensors& x) { return pad(x[0], {2, 1, 0, 2}, mode); },
                           {sample_values({1, 2, 3, 4})}});
        }
        return all;
    }
};

/// The transpose of a `Pad` that copies: adds each border to its source, and drops it.
struct FoldBorders {
    static constexpr std::string_view name = "pad_backward";
    static constexpr Saves saves = save::nothing;
    Padding padding;

    Tensor forward(const Tensor& dy) const {
        const Tensor folded = new_tensor_like(dy, compute_dtype(dy.dtype()));
        copy(name, dy, folded);
        for (int axis = dy.rank() - 1; axis >= 0; --axis) {
            padding.for_each_border(
                padding.inside(folded, axis + 1), axis, [&](const Tensor& border, const Tensor& source) {
                    const Tensor extra =
                        padding.mode == PadMode::Reflect ? flip(border, {axis}) : sum_to(border, source.shape());
                    copy(name, source + extra, source);
                });
        }
        return converted(padding.inside(folded, 0), dy.dtype());
    }
    void backward(BackwardStep& step) const { step.give(0, run_op(Pad{padding}, step.dy())); }
    Attributes attributes() const { return padding.attributes(); }
    static Samples samples() {
        return {
            {[](const Tensors& x) { return run_op(FoldBorders{{{0, 1, 2}, {0, 2, 1}, PadMode::Reflect}}, x[0]); },
             {sample_values({2, 6, 7})}}};
    }
};

void Pad::backward(BackwardStep& step) const {
    step.give(0, padding.mode == PadMode::Constant ? padding.inside(step.dy(), 0)
                                                   : run_op(FoldBorders{padding}, step.dy()));
}

}  // namespace

TILEGRAD_REGISTER_OPS(pad, Pad, FoldBorders);

}  // namespace tilegrad::detail

namespace tilegrad {

Tensor pad(const Tensor& x, const Ints& padding, PadMode mode, Number value) {
    using detail::require;
    require(padding.size() % 2 == 0 && std::ssize(padding) <= 2 * x.rank(), "pad",
            "the padding is {}, but must hold a pair for each of the last axes of shape {}", padding, x.shape());
    require(mode == PadMode::Constant || value.real() == 0, "pad", "a value goes only with the constant mode");
    detail::Padding added{Ints(x.rank(), 0), Ints(x.rank(), 0), mode};
    detail::Padding cropped = added;
    for (std::size_t i = 0; i < padding.size(); ++i) {
        const auto axis = x.rank() - 1 - static_cast<int>(i / 2);
        require(padding[i] >= cropped.before[axis] - x.size(axis), "pad",
                "the padding {} crops more than there is of axis {} of shape {}", padding, axis, x.shape());
        detail::Padding& side = padding[i] < 0 ? cropped : added;
        (i % 2 == 0 ? side.before : side.after)[axis] = std::abs(padding[i]);
    }
    // As in PyTorch, a border may reflect or replicate what is cropped, but it wraps around only what is left.
    if (mode == PadMode::Reflect || mode == PadMode::Replicate)
        return cropped.inside(run_op(detail::Pad{added}, x), 0);
    return run_op(detail::Pad{added, value}, cropped.inside(x, 0));
}

}  // namespace tilegrad
