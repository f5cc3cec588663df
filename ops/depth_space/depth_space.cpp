#include "tilegrad/ops/depth_space/depth_space.hpp"

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/primitives/call.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

/// `a * b`, which is a length of the output.
std::int64_t checked_product(std::string_view op, std::int64_t a, std::int64_t b, const Shape& input,
                             std::int64_t block) {
    require(a <= max_elements / b, op,
            "block size {} is too large for an input of shape {}: a length would overflow", block, input);
    return a * b;
}

/// The positions in one block.
std::int64_t block_volume(std::string_view op, const Shape& input, std::int64_t block) {
    require(input.size() >= 3 && input.size() <= 5, op,
            "expected an input (N, C, ...) with 1 to 3 spatial axes, got shape {}", input);
    require(block >= 1, op, "the block size must be at least 1, got {}", block);
    std::int64_t volume = 1;
    for (std::size_t axis = 2; axis < input.size(); ++axis) {
        require(input[axis] > 0, op, "spatial axis {} of shape {} is empty", axis, input);
        volume = checked_product(op, volume, block, input, block);
    }
    return volume;
}

Shape wide_shape(std::string_view op, const Shape& deep, std::int64_t block) {
    const std::int64_t volume = block_volume(op, deep, block);
    require(deep[1] % volume == 0, op,
            "the {} channels of shape {} are not a multiple of {}, the positions in a block of size {}", deep[1],
            deep, volume, block);
    Shape wide = {deep[0], deep[1] / volume};
    for (std::size_t axis = 2; axis < deep.size(); ++axis) {
        wide.push_back(checked_product(op, deep[axis], block, deep, block));
    }
    return wide;
}

Shape deep_shape(std::string_view op, const Shape& wide, std::int64_t block) {
    const std::int64_t volume = block_volume(op, wide, block);
    Shape deep = {wide[0], checked_product(op, wide[1], volume, wide, block)};
    for (std::size_t axis = 2; axis < wide.size(); ++axis) {
        require(wide[axis] % block == 0, op,
                "length {} of axis {} of shape {} is not a multiple of the block size {}", wide[axis], axis, wide,
                block);
        deep.push_back(wide[axis] / block);
    }
    return deep;
}

/// The deep and the wide tensor over the same axes: batch, wide channel, block, and position within the block.
struct SharedAxes {
    Shape shape;
    Ints deep_strides;
    Ints wide_strides;

    SharedAxes(const Tensor& deep, const Tensor& wide, std::int64_t block, BlockOrder order, Layout layout) {
        const std::int64_t channels = wide.size(1);
        const std::int64_t volume = deep.size(1) / channels;
        const Ints& in_deep = deep.strides();
        const Ints& in_wide = wide.strides();
        const auto add_channels = [&] {
            add(channels, in_deep[1] * (order == BlockOrder::CRD ? volume : 1), in_wide[1]);
        };

        add(wide.size(0), in_deep[0], in_wide[0]);
        if (layout == Layout::ChannelsFirst) add_channels();
        for (int axis = 2; axis < deep.rank(); ++axis) {
            add(deep.size(axis), in_deep[axis], in_wide[axis] * block);
        }
        if (layout == Layout::ChannelsLast) add_channels();
        std::int64_t channel_step = order == BlockOrder::CRD ? volume : volume * channels;
        for (int axis = 2; axis < deep.rank(); ++axis) {
            channel_step /= block;
            add(block, in_deep[1] * channel_step, in_wide[axis]);
        }
    }

    void add(std::int64_t length, std::int64_t deep_stride, std::int64_t wide_stride) {
        shape.push_back(length);
        deep_strides.push_back(deep_stride);
        wide_strides.push_back(wide_stride);
    }
};

/// depth_to_space if `ToSpace`, else space_to_depth. Each is the other's backward.
template <bool ToSpace>
struct Rearrange {
    static constexpr std::string_view name = ToSpace ? "depth_to_space" : "space_to_depth";
    static constexpr Saves saves = save::nothing;
    std::int64_t block;
    BlockOrder order;
    Layout layout;
    std::string_view caller = name;  ///< The function that errors name.

    Tensor forward(const Tensor& x) const {
        const Shape shape = ToSpace ? wide_shape(caller, x.shape(), block) : deep_shape(caller, x.shape(), block);
        Tensor y = new_tensor(caller, shape, x.dtype(), layout);
        if (y.numel() == 0) return y;
        const SharedAxes axes(ToSpace ? x : y, ToSpace ? y : x, block, order, layout);
        const Tensor source = strided_view(x, axes.shape, ToSpace ? axes.deep_strides : axes.wide_strides);
        const Tensor target = strided_view(y, axes.shape, ToSpace ? axes.wide_strides : axes.deep_strides);
        const int short_axes = x.rank() - 2 + (layout == Layout::ChannelsLast ? 1 : 0);
        submit(name, primitive::Copy{.interleaved_axes = short_axes}, {source}, {target});
        return y;
    }
    void backward(BackwardStep& step) const {
        step.give(0, run_op(Rearrange<!ToSpace>{block, order, step.input_layout()}, step.dy()));
    }
    Attributes attributes() const {
        return {{"block", block}, {"order", order == BlockOrder::DCR ? "DCR" : "CRD"}};
    }
    static Samples samples() {
        const auto sample = [](const Shape& deep, std::int64_t size, BlockOrder channels) -> Sample {
            return {[=](const Tensors& x) { return apply(name, x[0], size, channels); },
                    {randn(ToSpace ? deep : wide_shape(name, deep, size), DType::Float64)}};
        };
        return {sample({2, 8, 2, 5}, 2, BlockOrder::DCR), sample({2, 18, 2, 3}, 3, BlockOrder::CRD),
                sample({2, 6, 5}, 2, BlockOrder::CRD), sample({1, 16, 2, 1, 3}, 2, BlockOrder::DCR)};
    }

    static Tensor apply(std::string_view function, const Tensor& x, std::int64_t size, BlockOrder channels) {
        if (!x.defined()) fail_on_empty_input(function, 0);
        return run_op(Rearrange{size, channels, x.layout(), function}, x);
    }
};
using DepthToSpace = Rearrange<true>;
using SpaceToDepth = Rearrange<false>;

}  // namespace

TILEGRAD_REGISTER_OPS(depth_space, DepthToSpace, SpaceToDepth);

}  // namespace tilegrad::detail

namespace tilegrad {

Tensor depth_to_space(const Tensor& x, std::int64_t block, BlockOrder order) {
    return detail::DepthToSpace::apply("depth_to_space", x, block, order);
}
Tensor space_to_depth(const Tensor& x, std::int64_t block, BlockOrder order) {
    return detail::SpaceToDepth::apply("space_to_depth", x, block, order);
}
Tensor pixel_shuffle(const Tensor& x, std::int64_t factor) {
    return detail::DepthToSpace::apply("pixel_shuffle", x, factor, BlockOrder::CRD);
}
Tensor pixel_unshuffle(const Tensor& x, std::int64_t factor) {
    return detail::SpaceToDepth::apply("pixel_unshuffle", x, factor, BlockOrder::CRD);
}

}  // namespace tilegrad
