#include "tilegrad/ops/shape/rearrange.hpp"

#include <algorithm>
#include <memory>

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/primitives/call.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/indexing/indexing.hpp"
#include "tilegrad/ops/shape/concat.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail {
namespace {

/// Unlike a slice for each piece, this gives the gradient in one pass.
struct Split {
    static constexpr std::string_view name = "split";
    static constexpr Saves saves = save::nothing;
    Ints lengths;
    int axis;

    Tensors forward(const Tensor& x) const {
        Tensors pieces;
        std::int64_t rest = x.size(axis);
        for (const std::int64_t length : lengths) {
            if (length < 0 || length > rest) break;
            pieces.push_back(narrowed_view(x, axis, x.size(axis) - rest, length));
            rest -= length;
        }
        require(rest == 0 && pieces.size() == lengths.size(), name,
                "the lengths {} do not add up to {}, the length of axis {} of shape {}", lengths, x.size(axis),
                axis, x.shape());
        return pieces;
    }
    void backward(BackwardStep& step) const {
        Tensors pieces;
        for (int i = 0; i < step.output_count(); ++i) pieces.push_back(step.dy(i));
        step.give(0, concat(pieces, axis));
    }
    Attributes attributes() const { return {{"lengths", lengths}, {"axis", axis}}; }
    static Samples samples() {
        const auto outer_pieces = [](const Tensors& x) {
            const Tensors pieces = split(x[0], {2, 1, 2}, 1);
            return pieces[0] * pieces[2];
        };
        return {{outer_pieces, {sample_values({2, 5, 3})}}};
    }
};

struct Flip {
    static constexpr std::string_view name = "flip";
    static constexpr Saves saves = save::nothing;
    Ints axes;

    Tensor forward(const Tensor& x) const {
        Tensor y = new_tensor(name, x.shape(), x.dtype(), memory_order(x.shape(), x.strides()));
        submit(name, primitive::Copy{.reversed_axes = axes}, {x}, {y});
        return y;
    }
    void backward(BackwardStep& step) const { step.give(0, flip(step.dy(), axes)); }
    Attributes attributes() const { return {{"axes", axes}}; }
    static Samples samples() {
        return {{[](const Tensors& x) { return flip(x[0], {1, -1}); }, {sample_values({2, 3, 2, 5})}}};
    }
};

/// How far right of the main diagonal each element of the last two axes lies.
Tensor diagonal_numbers(std::string_view op, const Tensor& x) {
    require(x.rank() >= 2, op, "the input has shape {}, but needs at least two axes", x.shape());
    return arange(x.size(-1)) - unsqueeze(arange(x.size(-2)), 1);
}

/// Repeats each axis `counts[axis]` times: as a whole, or position by position if `interleaved`.
Tensor repeat(std::string_view op, const Tensor& x, const Ints& counts, bool interleaved) {
    Shape spaced;
    Shape repeated;
    Shape merged;
    for (int axis = 0; axis < x.rank(); ++axis) {
        require(counts[axis] >= 0, op, "a count is {}, but must not be negative", counts[axis]);
        for (const bool is_copy_axis : {!interleaved, interleaved}) {
            spaced.push_back(is_copy_axis ? 1 : x.size(axis));
            repeated.push_back(is_copy_axis ? counts[axis] : x.size(axis));
        }
        merged.push_back(element_count(op, {counts[axis], x.size(axis)}));
    }
    element_count(op, merged);
    // Without `contiguous`, the copies of an axis of length 1 would share their memory.
    return reshape(broadcast_to(reshape(x, spaced), repeated).contiguous(), merged).to(x.layout());
}

struct RepeatSamples {
    static constexpr std::string_view name = "repeat_interleave";
    static Samples samples() {
        return {{[](const Tensors& x) { return repeat_interleave(x[0], arange(3), 1, 3); },
                 {sample_values({2, 3, 4})}}};
    }
};

}  // namespace

TILEGRAD_REGISTER_OPS(rearrange, Split, Flip, RepeatSamples);

}  // namespace tilegrad::detail

namespace tilegrad {

using detail::checked_axis;
using detail::require;

Tensor stack(const Tensors& parts, std::int64_t axis) {
    require(!parts.empty(), "stack", "it needs at least one tensor");
    const int along = checked_axis("stack", axis, parts[0].rank() + 1);
    Tensors slices;
    for (const Tensor& part : parts) {
        require(part.shape() == parts[0].shape(), "stack", "tensor {} has shape {}, but the first has {}",
                slices.size(), part.shape(), parts[0].shape());
        slices.push_back(unsqueeze(part, along));
    }
    return concat(slices, along);
}

Tensors unbind(const Tensor& x, std::int64_t axis) {
    const int along = checked_axis("unbind", axis, x.rank());
    if (x.size(along) == 0) return {};
    Tensors pieces = split(x, 1, along);
    for (Tensor& piece : pieces) piece = squeeze(piece, along);
    return pieces;
}

Tensors split(const Tensor& x, std::int64_t length, std::int64_t axis) {
    const std::int64_t total = x.size(checked_axis("split", axis, x.rank()));
    require(length > 0, "split", "the length is {}, but must be positive", length);
    Ints lengths(total / length, length);
    if (total % length != 0 || total == 0) lengths.push_back(total % length);
    return split(x, lengths, axis);
}

Tensors split(const Tensor& x, const Ints& lengths, std::int64_t axis) {
    return run_op(detail::Split{lengths, checked_axis("split", axis, x.rank())}, x);
}

Tensors chunk(const Tensor& x, std::int64_t count, std::int64_t axis) {
    const std::int64_t total = x.size(checked_axis("chunk", axis, x.rank()));
    require(count > 0, "chunk", "the count is {}, but must be positive", count);
    return total == 0 ? split(x, Ints(count, 0), axis) : split(x, detail::ceil_div(total, count), axis);
}

Tensor flip(const Tensor& x, const Ints& axes) {
    return run_op(detail::Flip{detail::checked_axes("flip", axes, x.rank())}, x);
}

Tensor roll(const Tensor& x, const Ints& shifts, const Ints& axes) {
    require(shifts.size() == axes.size(), "roll", "the shifts {} and the axes {} must pair up", shifts, axes);
    Tensor y = x;
    for (std::size_t i = 0; i < axes.size(); ++i) {
        const std::int64_t length = x.size(checked_axis("roll", axes[i], x.rank()));
        const std::int64_t wrapped = length == 0 ? 0 : (shifts[i] % length + length) % length;
        const Tensors pieces = split(y, {length - wrapped, wrapped}, axes[i]);
        y = concat({pieces[1], pieces[0]}, axes[i]);
    }
    return y;
}

Tensor tile(const Tensor& x, const Ints& counts) {
    Tensor source = x;
    while (source.rank() < std::ssize(counts)) source = unsqueeze(source, 0);
    Ints per_axis(source.rank() - counts.size(), 1);
    per_axis.insert(per_axis.end(), counts.begin(), counts.end());
    return detail::repeat("tile", source, per_axis, false);
}

Tensor repeat_interleave(const Tensor& x, std::int64_t count, std::int64_t axis) {
    Ints per_axis(x.rank(), 1);
    per_axis[checked_axis("repeat_interleave", axis, x.rank())] = count;
    return detail::repeat("repeat_interleave", x, per_axis, true);
}

Tensor repeat_interleave(const Tensor& x, std::int64_t count) { return repeat_interleave(flatten(x), count, 0); }

Tensor repeat_interleave(const Tensor& x, const Tensor& counts, std::optional<std::int64_t> axis,
                         std::optional<std::int64_t> output_size) {
    constexpr std::string_view op = "repeat_interleave";
    const Tensor source = axis ? x : flatten(x);
    const std::int64_t length = source.size(checked_axis(op, axis.value_or(0), source.rank()));
    detail::require_integers(op, "tensor of counts", counts);
    require(counts.rank() <= 1 && (counts.numel() == 1 || counts.numel() == length), op,
            "the counts have shape {}; expected one count, or {}", counts.shape(), length);
    detail::require_everywhere((counts >= 0) & (counts < detail::max_elements), op,
                               "a count is negative or too large");
    const Tensor each = broadcast_to(counts, {length});
    const Tensor total = each.sum();
    if (output_size) {
        detail::require_everywhere(total == *output_size, op, "the counts do not add up to output_size");
    } else {
        detail::require_readable(op, total, "Give output_size");
    }
    const Tensor places = arange(output_size ? *output_size : total.item<std::int64_t>());
    return index_select(source, axis.value_or(0), each.cumsum(0).searchsorted(places, true));
}

Tensor tril(const Tensor& x, std::int64_t diagonal) {
    return masked_fill(x, detail::diagonal_numbers("tril", x) > diagonal, 0);
}

Tensor triu(const Tensor& x, std::int64_t diagonal) {
    return masked_fill(x, detail::diagonal_numbers("triu", x) < diagonal, 0);
}

Tensor eye(std::int64_t size, DType dtype) {
    detail::element_count("eye", {size, size});
    return one_hot(arange(size), size, dtype);
}

}  // namespace tilegrad
