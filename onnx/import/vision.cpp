// Sampling at any points, and boxes.
#include <algorithm>
#include <bit>
#include <cmath>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/onnx/import/spatial.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/indexing/indexing.hpp"
#include "tilegrad/ops/indexing/searching.hpp"
#include "tilegrad/ops/reduction/statistics.hpp"
#include "tilegrad/ops/shape/concat.hpp"
#include "tilegrad/ops/shape/rearrange.hpp"
#include "tilegrad/ops/shape/views.hpp"
#include "tilegrad/ops/vision/boxes.hpp"
#include "tilegrad/ops/vision/grid_sample.hpp"

namespace tilegrad::detail::onnx {
namespace {

Step import_grid_sample(NodeReader& node) {
    using enum Interpolation;
    using enum GridPadding;
    const GridSampleOptions options{
        .mode = node.choice<Interpolation>(
            "mode",
            {{"linear", Linear}, {"bilinear", Linear}, {"nearest", Nearest}, {"cubic", Cubic}, {"bicubic", Cubic}}),
        .padding_mode = node.choice<GridPadding>(
            "padding_mode", {{"zeros", Zeros}, {"border", Border}, {"reflection", Reflection}}),
        .align_corners = node.flag("align_corners")};
    return [options](Arguments& x) { return grid_sample(x[0], x[1], options).to(x[0].dtype()); };
}

Step import_affine_grid(NodeReader& node) {
    return [align_corners = node.flag("align_corners")](Arguments& x) {
        return affine_grid(x[0], axis_list_from(x[1]), align_corners);
    };
}

/// The kernel's taps are sampled at their moved positions, and then mixed by a 1x1 convolution.
Step import_deform_conv(NodeReader& node) {
    if (node.has("auto_pad")) node.refuse("attribute auto_pad");
    return [options = conv_options(node), groups = node.integer("offset_group", 1)](Arguments& x) {
        constexpr std::string_view op = "DeformConv";
        require(x[0].rank() == 4 && x[1].rank() == 4 && groups > 0 && x[0].size(1) % groups == 0, op,
                "the input has shape {} and the weight {}; expected two spatial axes, and channels that {} offset "
                "groups divide",
                x[0].shape(), x[1].shape(), groups);
        const DType wide = promote(x[0].dtype(), DType::Float32);
        const Ints stride = per_axis(op, "strides", options.stride, 2, 1);
        const Ints dilation = per_axis(op, "dilations", options.dilation, 2, 1);
        const Ints pads = per_axis(op, "pads", options.padding, 4, 0);
        const auto output_length = [&](int i) {
            const std::int64_t room = x[0].size(2 + i) + element_count(op, {pads[i]}) +
                                      element_count(op, {pads[i + 2]}) -
                                      element_count(op, {dilation[i], x[1].size(2 + i) - 1}) - 1;
            require(room >= 0 && stride[i] > 0 && dilation[i] > 0, op,
                    "a kernel {} with strides {} does not fit an input {}", x[1].shape(), stride, x[0].shape());
            return room / stride[i] + 1;
        };
        const std::int64_t batch = x[0].size(0);
        const std::int64_t taps = x[1].size(2) * x[1].size(3);
        const std::int64_t height = output_length(0);
        const std::int64_t width = output_length(1);
        const Shape expected{batch, element_count(op, {groups, taps, 2}), height, width};
        require(x[2].shape() == expected, op, "the offsets have shape {}; expected {}", x[2].shape(), expected);
        const Tensor offsets =
            reshape(x[2].to(wide), {batch * groups, x[1].size(2), x[1].size(3), 2, height, width});
        // With lengths that are powers of two, a whole position stays exact in the grid's range of -1 to 1.
        const auto spare = [&](int axis) {
            return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(x[0].size(axis)))) -
                   x[0].size(axis);
        };
        const Tensor image = pad(x[0].to(wide), {0, spare(3), 0, spare(2)});
        const auto coordinates = [&](int i) {
            const Tensor tap =
                reshape(arange(x[1].size(2 + i), wide), i == 0 ? Shape{-1, 1, 1, 1} : Shape{-1, 1, 1});
            const Tensor start = reshape(arange(expected[2 + i], wide), i == 0 ? Shape{-1, 1} : Shape{-1});
            const Tensor pixel = select(offsets, 3, i) + (start * stride[i] - pads[i] + tap * dilation[i]);
            return flatten((2 * pixel + 1) / image.size(2 + i) - 1, 1, 3);
        };
        const std::int64_t channels = x[0].size(1) / groups;
        Tensor samples = grid_sample(reshape(image, {batch * groups, channels, image.size(2), image.size(3)}),
                                     stack({coordinates(1), coordinates(0)}, -1));
        if (x[4].defined()) samples = samples * reshape(x[4], {batch * groups, 1, taps * height, width});
        return conv(reshape(samples.to(x[0].dtype()), {batch, x[0].size(1) * taps, height, width}),
                    reshape(x[1], {x[1].size(0), x[1].size(1) * taps, 1, 1}), x[3], {.groups = options.groups});
    };
}

/// The pixels that each of the `bins` of a box samples along one axis, and their weights, as (bins, taps).
std::pair<Tensor, Tensor> bin_taps(double begin, double end, std::int64_t bins, std::int64_t length,
                                   const RoiAlignOptions& options) {
    const double start = begin * options.spatial_scale - (options.aligned ? 0.5 : 0);
    // In float32 as in onnxruntime, since the number of samples is rounded up from it.
    const auto extent = static_cast<float>((end - begin) * options.spatial_scale);
    const double width = (options.aligned ? extent : std::max(extent, 1.0F)) / static_cast<float>(bins);
    const double count =
        options.sampling_ratio > 0 ? static_cast<double>(options.sampling_ratio) : std::ceil(width);
    require(std::isfinite(start + width) && count <= max_elements, "boxes", "one runs from {} to {}", begin, end);
    const double samples = std::max(count, 1.0);
    const Tensor at =
        start + width * (unsqueeze(arange(bins, DType::Float64), 1) +
                         (arange(static_cast<std::int64_t>(samples), DType::Float64) + 0.5) / samples);
    const Tensor is_used = logical_and(at >= -1, at <= length).to(DType::Float64) * (count > 0 ? 1 : 0);
    const Tensor inside = clamp(at, 0, length - 1);
    const Tensor low = floor(inside);
    return {concat({low, minimum(low + 1, length - 1)}, 1).to(DType::Int64),
            concat({(1 - (inside - low)) * is_used, (inside - low) * is_used}, 1)};
}

/// ONNX's max mode takes the largest weighted pixel of a bin's samples, and not the largest sample.
Tensor roi_max(const Tensor& x, const Tensor& boxes, const Tensor& images, const Ints& size,
               const RoiAlignOptions& options) {
    require(x.rank() == 4 && images.rank() == 1 && boxes.shape() == Shape{images.size(0), 4} && size[0] > 0 &&
                size[1] > 0,
            "inputs", "they have the shapes {}, {} and {} for {} bins; expected (N, C, H, W), (K, 4) and (K)",
            x.shape(), boxes.shape(), images.shape(), size);
    const std::vector<double> corners = boxes.to_vector<double>();
    Tensors results{zeros({0, x.size(1), size[0], size[1]}, x.dtype())};
    const double* box = corners.data();
    for (const std::int64_t image : images.to_vector<std::int64_t>()) {
        require(image >= 0 && image < x.size(0), "batch_indices", "there is no image {} among {}", image,
                x.size(0));
        const auto [rows, row_weights] = bin_taps(box[1], box[3], size[0], x.size(2), options);
        const auto [columns, column_weights] = bin_taps(box[0], box[2], size[1], x.size(3), options);
        const Tensor pixels = index_select(index_select(slice(x, 0, image, image + 1), 3, columns), 2, rows);
        const Tensor weights = reshape(row_weights, {size[0], -1, 1, 1}) * column_weights;
        results.push_back(amax(pixels * weights.to(x.dtype()), {3, 5}));
        box += 4;
    }
    return concat(results);
}

Step import_roi_align(NodeReader& node) {
    const bool takes_max = node.choice<bool>("mode", {{"avg", false}, {"max", true}});
    const RoiAlignOptions options{
        .spatial_scale = node.real("spatial_scale", 1),
        .sampling_ratio = node.integer("sampling_ratio", 0),
        .aligned = node.opset() >= 16 && node.choice<bool>("coordinate_transformation_mode",
                                                           {{"half_pixel", true}, {"output_half_pixel", false}})};
    return [=, size = Ints{node.integer("output_height", 1), node.integer("output_width", 1)}](Arguments& x) {
        if (takes_max) return roi_max(x[0], x[1].detach(), x[2], size, options);
        const DType wide = promote(x[1].dtype(), DType::Float32);
        return roi_align(x[0], concat({unsqueeze(x[2], 1).to(wide), x[1].to(wide)}, 1), size, options);
    };
}

/// Boxes by their lowest and highest corner. Which axis comes first makes no difference to an overlap.
Tensor ordered_corners(const Tensor& boxes, bool centred) {
    const Tensor a = slice(boxes, 2, 0, 2);
    const Tensor b = slice(boxes, 2, 2, 4);
    return centred ? concat({a - b / 2, a + b / 2}, 2) : concat({minimum(a, b), maximum(a, b)}, 2);
}

Step import_non_max_suppression(NodeReader& node) {
    return [centred = node.flag("center_point_box")](Arguments& x) {
        require(x[1].rank() == 3 && x[0].shape() == Shape{x[1].size(0), x[1].size(2), 4}, "boxes",
                "they have shape {} and the scores {}; expected (N, K, 4) and (N, classes, K)", x[0].shape(),
                x[1].shape());
        const Tensor boxes = ordered_corners(x[0].detach(), centred);
        const std::int64_t most = x[2].defined() ? std::max<std::int64_t>(x[2].item<std::int64_t>(), 0) : 0;
        const double overlap = x[3].defined() ? x[3].item<double>() : 0;
        std::vector<std::int64_t> rows;
        for (std::int64_t image = 0; image < x[1].size(0) && x[1].numel() > 0; ++image) {
            for (std::int64_t label = 0; label < x[1].size(1); ++label) {
                const Tensor scores = select(select(x[1].detach(), 0, image), 0, label);
                const Tensor good =
                    x[4].defined() ? flatten(nonzero(scores > reshape(x[4], {}))) : arange(scores.size(0));
                const Tensor kept =
                    nms(index_select(select(boxes, 0, image), 0, good), index_select(scores, 0, good), overlap);
                for (const std::int64_t box :
                     index_select(good, 0, slice(kept, 0, 0, most)).to_vector<std::int64_t>())
                    rows.insert(rows.end(), {image, label, box});
            }
        }
        return from_vector(rows, {std::ssize(rows) / 3, 3});
    };
}

constexpr Importer vision_table[] = {
    {"AffineGrid", {.required = 2, .trained = 1}, import_affine_grid},
    {"DeformConv", {.required = 3, .optional = 2}, import_deform_conv},
    {"GridSample", {.required = 2}, import_grid_sample},
    {"NonMaxSuppression", {.required = 2, .optional = 3, .trained = 0}, import_non_max_suppression},
    {"RoiAlign", {.required = 3, .trained = 1}, import_roi_align},
};

}  // namespace

std::span<const Importer> vision_importers() { return vision_table; }

}  // namespace tilegrad::detail::onnx
