// Ops that make tensors, read their shapes, or join, cut and view them.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/onnx/import/node_reader.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/shape/concat.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail::onnx {
namespace {

template <class T>
Tensor list_tensor(const SmallVector<T>& values) {
    return from_vector(std::vector<T>(values.begin(), values.end()), {std::ssize(values)});
}

/// A position that counts from the end if negative, kept within [low, high].
std::int64_t clamped(std::int64_t position, std::int64_t length, std::int64_t low, std::int64_t high) {
    return std::max(low, std::min(position < 0 ? position + length : position, high));
}

Step import_constant(NodeReader& node) {
    Tensor value = node.tensor("value");
    if (node.has("value_int")) value = from_vector({node.integer("value_int", 0)}, {});
    if (node.has("value_ints")) value = list_tensor(node.integers("value_ints"));
    if (node.has("value_float")) value = full({}, node.real("value_float", 0));
    if (node.has("value_floats")) value = list_tensor(node.reals("value_floats")).to(DType::Float32);
    if (!value.defined()) node.need("value");
    return [value](Arguments& /*x*/) { return value; };
}

Step import_constant_of_shape(NodeReader& node) {
    const Tensor value = node.tensor("value");
    return [value](Arguments& x) {
        return broadcast_to(value.defined() ? reshape(value, {}) : zeros({}), axis_list_from(x[0])).contiguous();
    };
}

Step import_range(NodeReader& node) {
    node.ignore({"stash_type"});
    return [](Arguments& x) {
        const double count = std::ceil((x[1].item<double>() - x[0].item<double>()) / x[2].item<double>());
        require(count <= max_elements, "Range", "it would have {} elements", count);
        const DType wide = is_floating(x[0].dtype()) ? DType::Float64 : DType::Int64;
        const Tensor steps = arange(static_cast<std::int64_t>(std::max(count, 0.0)), wide);
        return (steps * x[2].to(wide) + x[0].to(wide)).to(x[0].dtype());
    };
}

Step import_shape(NodeReader& node) {
    return [start = node.integer("start", 0), end = node.integer("end", max_elements)](Arguments& x) {
        const int rank = x[0].rank();
        const std::int64_t first = clamped(start, rank, 0, rank);
        return list_tensor(
            Shape(x[0].shape().begin() + first, x[0].shape().begin() + clamped(end, rank, first, rank)));
    };
}

Step import_size(NodeReader& /*node*/) {
    return [](Arguments& x) { return from_vector({x[0].numel()}, {}); };
}

Step import_reshape(NodeReader& node) {
    if (!node.has_input(1)) node.need("shape");
    return [listed = node.integers("shape"), allow_zero = node.flag("allowzero")](Arguments& x) {
        Shape shape = axis_list_from(x[1], listed);
        for (std::size_t i = 0; i < shape.size(); ++i) {
            if (shape[i] == 0 && !allow_zero) shape[i] = x[0].size(static_cast<std::int64_t>(i));
        }
        return reshape(x[0], shape);
    };
}

Step import_flatten(NodeReader& node) {
    return [axis = node.integer("axis", 1)](Arguments& x) {
        const Shape& shape = x[0].shape();
        const auto* middle =
            axis == x[0].rank() ? shape.end() : shape.begin() + checked_axis("Flatten", axis, x[0].rank());
        return reshape(x[0], {element_count("Flatten", {shape.begin(), middle}),
                              element_count("Flatten", {middle, shape.end()})});
    };
}

Step import_squeeze(NodeReader& node) {
    return [listed = node.integers("axes")](Arguments& x) {
        const Ints axes = checked_axes("Squeeze", axis_list_from(x[1], listed), x[0].rank());
        for (int axis = x[0].rank() - 1; axis >= 0; --axis) {
            if (axes.empty() ? x[0].size(axis) == 1 : std::ranges::count(axes, axis) > 0)
                x[0] = squeeze(x[0], axis);
        }
        return x[0];
    };
}

Step import_unsqueeze(NodeReader& node) {
    if (!node.has_input(1)) node.need("axes");
    return [listed = node.integers("axes")](Arguments& x) {
        Ints axes = axis_list_from(x[1], listed);
        axes = checked_axes("Unsqueeze", axes, x[0].rank() + static_cast<int>(axes.size()));
        std::ranges::sort(axes);
        for (const std::int64_t axis : axes) x[0] = unsqueeze(x[0], axis);
        return x[0];
    };
}

Step import_transpose(NodeReader& node) {
    return [order = node.integers("perm")](Arguments& x) {
        Ints reversed;
        for (int axis = x[0].rank() - 1; axis >= 0; --axis) reversed.push_back(axis);
        return permute(x[0], order.empty() ? reversed : order);
    };
}

Step import_expand(NodeReader& /*node*/) {
    return [](Arguments& x) {
        return broadcast_to(x[0], broadcast_shapes("Expand", x[0].shape(), axis_list_from(x[1])));
    };
}

Step import_tile(NodeReader& /*node*/) {
    return [](Arguments& x) { return tile(x[0], axis_list_from(x[1])); };
}

Step import_concat(NodeReader& node) {
    if (node.opset() >= 4) node.need("axis");
    return [axis = node.integer("axis", 1)](Arguments& x) { return concat(x, axis); };
}

Step import_split(NodeReader& node) {
    const std::int64_t count = std::max<std::int64_t>(node.output_count(), 1);
    if (node.integer("num_outputs", count) != count)
        node.refuse("a num_outputs that is not the number of its outputs");
    return [count, axis = node.integer("axis", 0), listed = node.integers("split")](Arguments& x) {
        Ints lengths = list_from(x[1], listed);
        const std::int64_t total = x[0].size(axis);
        const std::int64_t even = ceil_div(total, count);
        if (lengths.empty()) {
            for (std::int64_t i = 0; i < count; ++i)
                lengths.push_back(std::clamp<std::int64_t>(total - i * even, 0, even));
        }
        require(std::ssize(lengths) == count, "Split", "it has {} outputs, but the lengths {}", count, lengths);
        return split(x[0], lengths, axis);
    };
}

/// The inputs are the position, the tensor, and the length or lengths of the pieces.
Step import_piece_of_split(NodeReader& node) {
    return [axis = node.integer("axis", 0), keep = node.flag("keepdims", true)](Arguments& x) {
        const Tensors pieces = !x[2].defined()    ? (keep ? split(x[1], 1, axis) : unbind(x[1], axis))
                               : x[2].rank() == 0 ? split(x[1], x[2].item<std::int64_t>(), axis)
                                                  : split(x[1], list_from(x[2]), axis);
        const auto position = x[0].item<std::int64_t>();
        const std::int64_t count = std::ssize(pieces);
        require(position >= -count && position < count, "SequenceAt", "there is no piece {} among {}", position,
                count);
        return pieces[position < 0 ? position + count : position];
    };
}

Tensor slice_axis(const Tensor& x, std::int64_t axis, std::int64_t start, std::int64_t end, std::int64_t step) {
    const std::int64_t length = x.size(axis);
    step = std::clamp(step, -length - 1, length + 1);
    if (step >= 0) return slice(x, axis, clamped(start, length, 0, length), clamped(end, length, 0, length), step);
    const std::int64_t last = length - 1;
    return slice(flip(x, {axis}), axis, std::max<std::int64_t>(last - clamped(start, length, 0, last), 0),
                 last - clamped(end, length, -1, last), -step);
}

Step import_slice(NodeReader& node) {
    if (!node.has_input(1)) node.need("starts");
    if (!node.has_input(2)) node.need("ends");
    return
        [listed = std::array{node.integers("starts"), node.integers("ends"), node.integers("axes")}](Arguments& x) {
            const Ints starts = axis_list_from(x[1], listed[0]);
            const Ints ends = axis_list_from(x[2], listed[1]);
            const Ints steps = axis_list_from(x[4], Ints(starts.size(), 1));
            Ints axes = axis_list_from(x[3], listed[2]);
            if (axes.empty()) {
                axes.resize(starts.size());
                std::iota(axes.begin(), axes.end(), 0);
            }
            require(ends.size() == starts.size() && steps.size() == starts.size() && axes.size() == starts.size(),
                    "Slice", "starts {}, ends {}, axes {} and steps {} must be equally long", starts, ends, axes,
                    steps);
            for (std::size_t i = 0; i < axes.size(); ++i)
                x[0] = slice_axis(x[0], axes[i], starts[i], ends[i], steps[i]);
            return x[0];
        };
}

/// ONNX lets one end crop what the other end has added.
Tensor pad_then_crop(const Tensor& x, const Ints& padding, Number value) {
    Ints added = padding;
    Ints cropped = padding;
    for (std::int64_t& amount : added) amount = std::max<std::int64_t>(amount, 0);
    for (std::int64_t& amount : cropped) amount = std::min<std::int64_t>(amount, 0);
    const Tensor padded = pad(x, added, PadMode::Constant, value);
    return added == padding ? padded : pad(padded, cropped);
}

Step import_pad(NodeReader& node) {
    using enum PadMode;
    const auto mode = node.choice<PadMode>(
        "mode", {{"constant", Constant}, {"reflect", Reflect}, {"edge", Replicate}, {"wrap", Circular}});
    const std::string attribute = node.opset() < 2 ? "paddings" : "pads";
    if (!node.has_input(1)) node.need(attribute);
    return [mode, listed = node.integers(attribute), listed_value = node.real("value", 0)](Arguments& x) {
        const Ints pads = axis_list_from(x[1], listed, 2);
        Ints axes(x[0].shape().size());
        std::iota(axes.begin(), axes.end(), 0);
        axes = checked_axes("Pad", axis_list_from(x[3], axes), x[0].rank());
        require(pads.size() == 2 * axes.size(), "Pad", "the pads are {}; expected two for each of {} axes", pads,
                axes.size());
        // Ours start at the last axis, and go no further than they must.
        Ints padding;
        for (std::size_t i = 0; i < axes.size(); ++i) {
            if (pads[i] == 0 && pads[i + axes.size()] == 0) continue;
            const auto place = static_cast<std::size_t>(2 * (x[0].rank() - 1 - axes[i]));
            padding.resize(std::max(padding.size(), place + 2));
            padding[place] = pads[i];
            padding[place + 1] = pads[i + axes.size()];
        }
        if (padding.empty()) return x[0];
        if (mode != Constant) return pad(x[0], padding, mode);
        if (!x[2].defined() || x[2].numel() == 0) return pad_then_crop(x[0], padding, listed_value);
        if (x.is_constant(2)) return pad_then_crop(x[0], padding, number_from(x[2]));
        return where(pad_then_crop(ones(x[0].shape(), DType::Bool), padding, 0), pad_then_crop(x[0], padding, 0),
                     reshape(x[2], {}).to(x[0].dtype()));
    };
}

/// An odd difference leaves the extra position at the end, whether that is cropped or added.
Step import_center_crop_pad(NodeReader& node) {
    return [listed = node.integers("axes")](Arguments& x) {
        Ints axes(x[0].shape().size());
        std::iota(axes.begin(), axes.end(), 0);
        if (!listed.empty()) axes = checked_axes("CenterCropPad", axis_list_from({}, listed), x[0].rank());
        const Ints lengths = axis_list_from(x[1]);
        require(lengths.size() == axes.size(), "CenterCropPad", "the shape is {}; expected {} lengths", lengths,
                axes.size());
        Ints padding(2 * x[0].shape().size(), 0);
        for (std::size_t i = 0; i < axes.size(); ++i) {
            const std::int64_t added = element_count("CenterCropPad", {lengths[i]}) - x[0].size(axes[i]);
            const auto place = static_cast<std::size_t>(2 * (x[0].rank() - 1 - axes[i]));
            padding[place] = added / 2;
            padding[place + 1] = added - added / 2;
        }
        return pad(x[0], padding);
    };
}

Step import_eye_like(NodeReader& node) {
    return [listed = node.dtype("dtype"), diagonal = node.integer("k", 0)](Arguments& x) {
        require(x[0].rank() == 2, "EyeLike", "the input has shape {}; expected two axes", x[0].shape());
        return (arange(x[0].size(1)) - unsqueeze(arange(x[0].size(0)), 1) == diagonal)
            .to(listed.value_or(x[0].dtype()));
    };
}

Step import_trilu(NodeReader& node) {
    return [upper = node.flag("upper", true)](Arguments& x) {
        return (upper ? triu : tril)(x[0], x[1].defined() ? x[1].item<std::int64_t>() : 0);
    };
}

constexpr Signature with_list{.optional = 1, .trained = 1};

constexpr Importer shape_table[] = {
    {"CenterCropPad", {.required = 2, .trained = 1}, import_center_crop_pad},
    {"Concat", {.optional = Signature::many}, import_concat},
    {"Constant", {.required = 0}, import_constant},
    {"ConstantOfShape", {.trained = 0}, import_constant_of_shape},
    {"Expand", {.required = 2, .trained = 1}, import_expand},
    {"EyeLike", {.trained = 0}, import_eye_like},
    {"Flatten", {}, import_flatten},
    {"Pad", {.optional = 3, .trained = 1, .trainable = 0b100}, import_pad},
    {"Range", {.required = 3, .trained = 0}, import_range},
    {"Reshape", with_list, import_reshape},
    {"Shape", {.trained = 0}, import_shape},
    {"Size", {.trained = 0}, import_size},
    {"Slice", {.optional = 4, .trained = 1}, import_slice},
    {"Split", {.optional = 1, .trained = 1, .outputs = Signature::many}, import_split},
    {"SplitToSequence+SequenceAt", {.required = 2, .optional = 1, .trained = 0b10}, import_piece_of_split},
    {"Squeeze", with_list, import_squeeze},
    {"Tile", {.required = 2, .trained = 1}, import_tile},
    {"Transpose", {}, import_transpose},
    {"Trilu", with_list, import_trilu},
    {"Unsqueeze", with_list, import_unsqueeze},
};

}  // namespace

std::span<const Importer> shape_importers() { return shape_table; }

}  // namespace tilegrad::detail::onnx
