// Sampling at any points, and boxes.
#include <algorithm>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/onnx/import/node_reader.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/indexing/indexing.hpp"
#include "tilegrad/ops/indexing/searching.hpp"
#include "tilegrad/ops/shape/concat.hpp"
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

Step import_roi_align(NodeReader& node) {
    node.choice<bool>("mode", {{"avg", true}});
    const RoiAlignOptions options{
        .spatial_scale = node.real("spatial_scale", 1),
        .sampling_ratio = node.integer("sampling_ratio", 0),
        .aligned = node.opset() >= 16 && node.choice<bool>("coordinate_transformation_mode",
                                                           {{"half_pixel", true}, {"output_half_pixel", false}})};
    return [options, size = Ints{node.integer("output_height", 1), node.integer("output_width", 1)}](Arguments& x) {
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

constexpr Importer table[] = {
    {"AffineGrid", {.required = 2, .trained = 1}, import_affine_grid},
    {"GridSample", {.required = 2}, import_grid_sample},
    {"NonMaxSuppression", {.required = 2, .optional = 3, .trained = 0}, import_non_max_suppression},
    {"RoiAlign", {.required = 3, .trained = 1}, import_roi_align},
};

}  // namespace

std::span<const Importer> vision_importers() { return table; }

}  // namespace tilegrad::detail::onnx
