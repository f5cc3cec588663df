// Sampling at any points, and boxes.
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/onnx/export/translation.hpp"

namespace tilegrad::detail::onnx {
namespace {

Outputs sampled_on_grid(Translation& t) {
    constexpr const char* paddings[] = {"zeros", "border", "reflection"};
    const std::int64_t taps = t.integer("taps");
    return t.add("GridSample", t.all_x(),
                 {{"mode", taps == 4 ? "bicubic" : (taps == 2 ? "bilinear" : "nearest")},
                  {"padding_mode", paddings[t.integer("padding_mode")]},
                  {"align_corners", t.integer("align_corners")}});
}

Outputs aligned_boxes(Translation& t) {
    const DType given = t.input(1).dtype();
    const std::string images = t.add("Gather", {t.x_as(1, given), t.index(0)}, {{"axis", std::int64_t{1}}});
    return t.add("RoiAlign", {t.x(), t.slice(t.x(1), 1, 1, 5), t.cast(images, given, DType::Int64)},
                 {{"coordinate_transformation_mode", t.flag("aligned") ? "half_pixel" : "output_half_pixel"},
                  {"output_height", t.output().size(2)},
                  {"output_width", t.output().size(3)},
                  {"sampling_ratio", std::max<std::int64_t>(t.integer("sampling_ratio"), 0)},
                  {"spatial_scale", t.real("spatial_scale")}});
}

/// ONNX's node wants a score for every class of each box. Moving the classes apart has the same effect.
std::string moved_by_class(Translation& t, const std::string& boxes) {
    // The one keeps the list from being empty, and the classes from touching.
    const std::string sizes = t.add("Concat", {t.reshape(t.add("Abs", {boxes}), {-1}), t.constant(ones({1}))},
                                    {{"axis", std::int64_t{0}}});
    const std::string pitch = t.add("Mul", {t.reduce("ReduceMax", sizes, {}, false), t.constant(full({}, 3))});
    return t.add("Add",
                 {boxes, t.add("Mul", {t.add("Unsqueeze", {t.x_as(2, DType::Float32), t.list({1})}), pitch})});
}

Outputs suppressed(Translation& t) {
    std::string boxes = t.x_as(0, DType::Float32);
    if (t.input(2).defined()) boxes = moved_by_class(t, boxes);
    const std::string kept =
        t.add("NonMaxSuppression", {t.add("Unsqueeze", {boxes, t.list({0})}),
                                    t.add("Unsqueeze", {t.x_as(1, DType::Float32), t.list({0, 1})}),
                                    t.list({max_elements}), t.constant(full({1}, t.real("iou_threshold")))});
    return t.add("Gather", {kept, t.index(2)}, {{"axis", std::int64_t{1}}});
}

using enum Works;

constexpr Translator vision_table[] = {
    {"grid_sample", OnNumbers, sampled_on_grid},
    {"nms", InOutputType, suppressed},
    {"roi_align", OnNumbers, aligned_boxes},
};

}  // namespace

std::span<const Translator> vision_translators() { return vision_table; }

}  // namespace tilegrad::detail::onnx
