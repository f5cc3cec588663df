// Convolution, pooling and the depth/space ops, in every version that ONNX has had.
#include "tilegrad/onnx/import/spatial.hpp"

#include <algorithm>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/ops/depth_space/depth_space.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/indexing/indexing.hpp"
#include "tilegrad/ops/pool/pool.hpp"
#include "tilegrad/ops/reduction/statistics.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"
#include "tilegrad/ops/shape/unfold.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad::detail::onnx {
namespace {

/// What convolution and pooling have in common.
template <class Options>
Options window_options(NodeReader& node) {
    using enum AutoPad;
    Options options;
    options.stride = node.integers("strides");
    options.padding = node.integers("pads");
    options.dilation = node.integers("dilations");
    options.auto_pad = spelled<NotSet, Valid, SameUpper, SameLower>(node, "auto_pad");
    if (options.auto_pad != NotSet) {
        if (std::ranges::any_of(options.padding, std::identity())) node.refuse("both pads and auto_pad");
        options.padding.clear();
    }
    if (options.stride.empty()) options.stride = {1};
    return options;
}

Step import_conv(NodeReader& node) {
    return [options = conv_options(node)](Arguments& x) { return conv(x[0], x[1], x[2], options); };
}

Step import_col2im(NodeReader& node) {
    return [dilation = node.integers("dilations"), padding = node.integers("pads"),
            stride = node.integers("strides")](Arguments& x) {
        return fold(x[0], axis_list_from(x[1]), {axis_list_from(x[2]), dilation, padding, stride});
    };
}

/// Sets the padding that gives the spatial `lengths`. What the windows do not reach is added at the end.
void pad_to_lengths(ConvTransposeOptions& options, const Tensor& x, const Tensor& weight, const Ints& lengths) {
    constexpr std::string_view op = "ConvTranspose";
    const int count = x.rank() - 2;
    require(count >= 1 && std::ssize(lengths) >= count, op, "the output_shape {} does not fit an input of shape {}",
            lengths, x.shape());
    const Ints stride = per_axis(op, "strides", options.stride, count, 1);
    const Ints dilation = per_axis(op, "dilations", options.dilation, count, 1);
    options.output_padding = per_axis(op, "output_padding", options.output_padding, count, 0);
    options.padding.assign(2 * stride.size(), 0);
    for (int i = 0; i < count; ++i) {
        const std::int64_t length = lengths[lengths.size() - count + i];
        const std::int64_t spanned = element_count(op, {stride[i], x.size(i + 2)}) - stride[i] +
                                     element_count(op, {dilation[i], weight.size(i + 2)}) - dilation[i] + 1;
        const std::int64_t excess =
            spanned + element_count(op, {options.output_padding[i]}) - element_count(op, {length});
        if (excess < 0) {
            options.output_padding[i] -= excess;
        } else {
            options.padding[i] = options.auto_pad == AutoPad::SameUpper ? excess / 2 : excess - excess / 2;
            options.padding[i + count] = excess - options.padding[i];
        }
    }
    options.auto_pad = AutoPad::NotSet;
}

Step import_conv_transpose(NodeReader& node) {
    node.ignore({"kernel_shape"});
    auto options = window_options<ConvTransposeOptions>(node);
    options.groups = node.integer("group", 1);
    options.output_padding = node.integers("output_padding");
    return [options, lengths = node.integers("output_shape")](Arguments& x) {
        ConvTransposeOptions padded = options;
        if (!lengths.empty()) pad_to_lengths(padded, x[0], x[1], lengths);
        return conv_transpose(x[0], x[1], x[2], padded);
    };
}

PoolOptions pool_options(NodeReader& node) {
    node.need("kernel_shape");
    auto options = window_options<PoolOptions>(node);
    options.kernel = node.integers("kernel_shape");
    // The lengths of auto_pad are the same with and without it.
    options.ceil_mode = node.flag("ceil_mode") && options.auto_pad == AutoPad::NotSet;
    return options;
}

Step import_max_pool(NodeReader& node) {
    const PoolOptions options = pool_options(node);
    const auto numbering = node.flag("storage_order") ? IndexNumbering::OnnxColumnMajor : IndexNumbering::Onnx;
    if (!node.has_output(1)) return [options](Arguments& x) { return max_pool(x[0], options); };
    return [options, numbering](Arguments& x) {
        const auto [values, indices] = max_pool_with_indices(x[0], options, numbering);
        return Tensors{values, indices};
    };
}

/// Whether each of `indices`, counted within `shape`, lies in the window that it stands for.
bool lie_in_their_windows(const Tensor& indices, const Shape& shape, const PoolOptions& windows) {
    Tensor rest = indices;
    for (int axis = indices.rank() - 1; axis >= 2; --axis) {
        const auto i = static_cast<std::size_t>(axis - 2);
        Shape along(indices.shape().size() - axis, 1);
        along[0] = -1;
        const Tensor starts = reshape(arange(indices.size(axis)), along) * windows.stride[i] - windows.padding[i];
        const Tensor taps = remainder(rest, shape[axis]) - starts;
        if (any(logical_or(taps < 0, taps >= windows.kernel[i])).item<bool>()) return false;
        rest = floor_divide(rest, shape[axis]);
    }
    return true;
}

/// The indices count within the result. Older releases of ONNX's own test count them within the smaller tensor that
/// the windows span, so indices that fit their windows only in that way are taken so.
Tensor unpool(const Tensor& x, const Tensor& indices, const Tensor& output_shape, PoolOptions windows) {
    constexpr std::string_view op = "MaxUnpool";
    const int count = static_cast<int>(windows.kernel.size());
    require(x.rank() == count + 2 && indices.shape() == x.shape(), op,
            "values {} and indices {} do not fit the kernel {}", x.shape(), indices.shape(), windows.kernel);
    windows.stride = per_axis(op, "strides", windows.stride, count, 1);
    windows.padding = per_axis(op, "pads", windows.padding, 2 * count, 0);
    Shape spanned = x.shape();
    for (int i = 0; i < count; ++i) {
        spanned[i + 2] = element_count(op, {x.size(i + 2) - 1, windows.stride[i]}) +
                         element_count(op, {windows.kernel[i]}) - element_count(op, {windows.padding[i]}) -
                         element_count(op, {windows.padding[i + count]});
    }
    const auto placed_in = [&](const Shape& shape) {
        return reshape(scatter(zeros({element_count(op, shape)}, x.dtype()), 0, flatten(indices), flatten(x)),
                       shape);
    };
    const Shape shape = axis_list_from(output_shape, spanned);
    require(shape.size() == spanned.size() && element_count(op, shape) >= 0, op,
            "the output_shape {} does not fit values of shape {}", shape, x.shape());
    if (shape == spanned || lie_in_their_windows(indices, shape, windows) ||
        !lie_in_their_windows(indices, spanned, windows))
        return placed_in(shape);
    Ints padding;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        padding.push_back(0);
        padding.push_back(shape[axis] - spanned[axis]);
    }
    return pad(placed_in(spanned), padding);
}

Step import_max_unpool(NodeReader& node) {
    node.need("kernel_shape");
    const PoolOptions windows{node.integers("kernel_shape"), node.integers("strides"), node.integers("pads")};
    return [windows](Arguments& x) { return unpool(x[0], x[1], x[2], windows); };
}

Step import_average_pool(NodeReader& node) {
    PoolOptions options = pool_options(node);
    options.count_include_pad = node.flag("count_include_pad");
    return [options](Arguments& x) { return avg_pool(x[0], options); };
}

double norm_order(NodeReader& node) {
    return node.opset() < 2 ? node.real("p", 2) : static_cast<double>(node.integer("p", 2));
}

Step import_lp_pool(NodeReader& node) {
    return [options = pool_options(node), p = norm_order(node)](Arguments& x) { return lp_pool(x[0], p, options); };
}

Step import_global_lp_pool(NodeReader& node) {
    return [p = norm_order(node)](Arguments& x) { return global_lp_pool(x[0], p); };
}

template <Tensor (*Pool)(const Tensor&)>
Step global_pool(NodeReader& /*node*/) {
    return [](Arguments& x) { return Pool(x[0]); };
}

template <Tensor (*Move)(const Tensor&, std::int64_t, BlockOrder)>
Step block_move(NodeReader& node) {
    node.need("blocksize");
    const auto order = node.choice<BlockOrder>("mode", {{"DCR", BlockOrder::DCR}, {"CRD", BlockOrder::CRD}});
    return [order, block = node.integer("blocksize", 1)](Arguments& x) { return Move(x[0], block, order); };
}

constexpr Importer spatial_table[] = {
    {"AveragePool", {}, import_average_pool},
    {"Col2Im", {.required = 3, .trained = 1}, import_col2im},
    {"Conv", {.required = 2, .optional = 1}, import_conv},
    {"ConvTranspose", {.required = 2, .optional = 1}, import_conv_transpose},
    {"DepthToSpace", {}, block_move<depth_to_space>},
    {"GlobalAveragePool", {}, global_pool<global_avg_pool>},
    {"GlobalLpPool", {}, import_global_lp_pool},
    {"GlobalMaxPool", {}, global_pool<global_max_pool>},
    {"LpPool", {}, import_lp_pool},
    {"MaxPool", {.outputs = 2}, import_max_pool},
    {"MaxUnpool", {.required = 2, .optional = 1, .trained = 1}, import_max_unpool},
    {"SpaceToDepth", {}, block_move<space_to_depth>},
    {"ai.graphcore.DepthToSpace", {}, block_move<depth_to_space>},
};

}  // namespace

ConvOptions conv_options(NodeReader& node) {
    node.ignore({"kernel_shape"});
    auto options = window_options<ConvOptions>(node);
    options.groups = node.integer("group", 1);
    return options;
}

std::span<const Importer> spatial_importers() { return spatial_table; }

}  // namespace tilegrad::detail::onnx
