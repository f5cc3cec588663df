// The op "resize" has worked out ONNX's attributes itself: see onnx_attributes in ops/resize/plan.hpp.
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/onnx/export/translation.hpp"

namespace tilegrad::detail::onnx {
namespace {

std::string by_other_ops(Translation& t) {
    if (t.text("mode") == "area" && is_floating(t.dtype()))
        return reduce_windows(t, "ReduceMean", t.integers("axes"));
    if (!t.has("gather_indices")) t.refuse(t.text("no_onnx_form"));
    const Ints indices = t.integers("gather_indices");
    const std::int64_t* next = indices.begin();
    std::string x = t.x();
    for (const std::int64_t axis : t.integers("axes")) {
        const std::int64_t* first = std::exchange(next, next + t.output().size(axis));
        x = t.add("Gather", {x, t.list({first, next})}, {{"axis", axis}});
    }
    return x;
}

std::string float_list(Translation& t, const Reals& values) {
    return t.constant(from_vector(std::vector<float>(values.begin(), values.end()), {std::ssize(values)}));
}

NodeAttributes resize_attributes(Translation& t) {
    NodeAttributes attributes;
    for (const char* name : {"mode", "coordinate_transformation_mode", "nearest_mode"}) {
        if (t.has(name)) attributes[name] = t.text(name);
    }
    for (const char* name : {"cubic_coeff_a", "extrapolation_value"}) {
        if (t.has(name)) attributes[name] = t.real(name);
    }
    for (const char* name : {"antialias", "exclude_outside"}) {
        if (t.has(name) && t.flag(name)) attributes[name] = std::int64_t{1};
    }
    const std::string coordinates = t.text("coordinate_transformation_mode");
    if (coordinates == "tf_half_pixel_for_nn") t.refuse("ONNX's Resize lost tf_half_pixel_for_nn in opset 13");
    if (coordinates == "half_pixel_symmetric") t.need_opset(19);
    if (attributes.contains("antialias")) t.need_opset(18);
    return attributes;
}

/// What becomes of one axis.
struct AxisChange {
    std::int64_t size;
    double scale = 1;
    double roi_start = 0;
    double roi_end = 1;
};

std::vector<AxisChange> axis_changes(const Translation& t) {
    std::vector<AxisChange> changes;
    for (const std::int64_t size : t.output().shape()) changes.push_back({size});
    const Ints axes = t.integers("axes");
    for (std::size_t i = 0; i < axes.size(); ++i) {
        if (t.has("scales")) changes[axes[i]].scale = t.reals("scales")[i];
        if (!t.has("roi")) continue;
        changes[axes[i]].roi_start = t.reals("roi")[i];
        changes[axes[i]].roi_end = t.reals("roi")[i + axes.size()];
    }
    return changes;
}

/// A Resize with lists for all axes, which opsets before 18 need.
std::string add_resize(Translation& t, const std::string& x, const std::vector<AxisChange>& changes) {
    Ints sizes;
    Reals scales;
    Reals roi;
    for (const AxisChange& change : changes) {
        sizes.push_back(change.size);
        scales.push_back(change.scale);
        roi.push_back(change.roi_start);
    }
    for (const AxisChange& change : changes) roi.push_back(change.roi_end);
    return t.add("Resize",
                 {x, t.has("roi") ? float_list(t, roi) : "", t.has("scales") ? float_list(t, scales) : "",
                  t.has("scales") ? "" : t.list(sizes)},
                 resize_attributes(t));
}

/// onnxruntime blends only along some axes of some ranks.
bool runs_as_one_node(const Translation& t, const Ints& changed) {
    const int rank = t.input().rank();
    const auto within = [&](int first, int last) {
        return std::ranges::all_of(changed, [&](std::int64_t axis) { return axis >= first && axis <= last; });
    };
    if (t.text("mode") == "nearest" || rank == 2 || (rank == 4 && within(2, 3))) return true;
    return t.text("mode") == "linear" && (rank == 3 || (rank == 4 && within(1, 2)) || (rank == 5 && within(2, 4)));
}

Outputs resized(Translation& t) {
    if (t.has("no_onnx_form")) return by_other_ops(t);
    if (t.has("keep_aspect_ratio_policy") && t.text("keep_aspect_ratio_policy") != "stretch") {
        t.need_opset(18);
        NodeAttributes attributes = resize_attributes(t);
        attributes["axes"] = t.integers("axes");
        attributes["keep_aspect_ratio_policy"] = t.text("keep_aspect_ratio_policy");
        return t.add("Resize",
                     {t.x(), t.has("roi") ? float_list(t, t.reals("roi")) : "", "", t.list(t.integers("sizes"))},
                     attributes);
    }
    const std::vector<AxisChange> changes = axis_changes(t);
    Shape shape = t.input().shape();
    Ints changed;
    for (const std::int64_t axis : t.integers("axes")) {
        const auto& [size, scale, roi_start, roi_end] = changes[axis];
        if (size != shape[axis] || scale != 1 || roi_start != 0 || roi_end != 1) changed.push_back(axis);
    }
    // Integers would be rounded after each axis.
    if (runs_as_one_node(t, changed) || !is_floating(t.dtype())) return add_resize(t, t.x(), changes);
    std::string x = t.x();
    for (const std::int64_t axis : changed) {
        const std::int64_t outer = element_count("export", {shape.begin(), shape.begin() + axis});
        const std::int64_t inner = element_count("export", {shape.begin() + axis + 1, shape.end()});
        x = add_resize(t, t.reshape(x, {outer, 1, shape[axis], inner}), {{outer}, {1}, changes[axis], {inner}});
        shape[axis] = changes[axis].size;
    }
    return t.reshape(x, shape);
}

constexpr Translator table[] = {{"resize", Works::InOutputType, resized}};

}  // namespace

std::span<const Translator> resize_translators() { return table; }

}  // namespace tilegrad::detail::onnx
