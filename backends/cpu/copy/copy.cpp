// Copy calls.
#include <algorithm>
#include <memory>
#include <optional>

#include "tilegrad/backends/cpu/copy/moves.hpp"
#include "tilegrad/backends/cpu/primitives.hpp"
#include "tilegrad/framework/host_copy.hpp"
#include "tilegrad/framework/strided_loop.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

class Mirror final : public Reach::Table {
public:
    explicit Mirror(std::int64_t length) : length_(length) {}
    Range reach(Range piece) const override { return {length_ - piece.end, length_ - piece.begin}; }

private:
    std::int64_t length_;
};

/// Copies the first operand to the second, backwards along the axes that have a mirror.
void flip_block(const Block& block, const std::vector<std::optional<Mirror>>& mirrors) {
    const View& x = block.views[0];
    const View& y = block.views[1];
    std::byte* start = x.bytes;
    Ints strides(x.strides, x.strides + x.rank);
    for (int axis = 0; axis < x.rank; ++axis) {
        if (!mirrors[axis]) continue;
        start += (x.shape[axis] - 1) * strides[axis] * static_cast<std::int64_t>(size_of(x.dtype));
        strides[axis] = -strides[axis];
    }
    copy_box(Shape(y.shape, y.shape + y.rank), {start, x.dtype, strides.data()}, {y.bytes, y.dtype, y.strides});
}

void copy_reversed(std::string_view op, const Tensor& x, const Tensor& y, const Ints& axes) {
    const Ints order = memory_order(x.shape(), x.strides());
    const auto mirrors = std::make_shared<std::vector<std::optional<Mirror>>>(order.size());
    SmallVector<Axis> space;
    Box box;
    for (int i = 0; i < x.rank(); ++i) {
        space.push_back({x.size(order[i])});
        const bool flips = std::ranges::count(axes, order[i]) != 0;
        box.push_back(flips ? Reach::by_table(i, (*mirrors)[i].emplace(x.size(order[i]))) : Reach::along(i));
    }
    launch({.name = op,
            .space = space,
            .operands = {reads(permuted_view(x, order), box), writes(permuted_view(y, order))}},
           [mirrors](const Block& block) { flip_block(block, *mirrors); });
}

/// The last `short_axes` stay whole, and the axis before them is cut into pieces that fill vectors.
void copy_interleaved(std::string_view op, const Tensor& x, const Tensor& y, int short_axes) {
    Work work{.name = op, .operands = {reads(x), writes(y)}};
    const int first_short = x.rank() - short_axes;
    for (int axis = 0; axis < x.rank(); ++axis)
        work.space.push_back(
            {x.size(axis), axis >= first_short ? x.size(axis) : (axis + 1 == first_short ? 16 : 1)});
    launch(work, [](const Block& block) { move_elements(block.views[0], block.views[1]); });
}

Strided strided(const View& view) { return {view.bytes, view.dtype, view.strides}; }

void copy_plainly(std::string_view op, const Tensor& source, const Tensor& target) {
    Shape shape = target.shape();
    Ints strides[] = {source.strides(), target.strides()};
    join_axes(memory_order(shape, target.strides()), shape, strides);
    const Tensor from = strided_view(source, shape, strides[0]);
    const Tensor to = strided_view(target, shape, strides[1]);
    Work work{.name = op, .operands = {reads(from), writes(to)}};
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        const bool innermost = strides[0][axis] == 1 || strides[1][axis] == 1;
        work.space.push_back({.length = shape[axis], .grain = innermost ? 64 : 1});
    }
    launch(work, [](const Block& block) {
        const View& view = block.views[1];
        copy_box({view.shape, view.shape + view.rank}, strided(block.views[0]), strided(view));
    });
}

}  // namespace

void run_on_tiles(const Call& call, const primitive::Copy& copy) {
    if (!copy.reversed_axes.empty())
        return copy_reversed(call.name, call.input(), call.output(), copy.reversed_axes);
    if (copy.interleaved_axes > 0)
        return copy_interleaved(call.name, call.input(), call.output(), copy.interleaved_axes);
    copy_plainly(call.name, call.input(), call.output());
}

}  // namespace tilegrad::detail
