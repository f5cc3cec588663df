// The op "resize" has worked out ONNX's attributes itself: see onnx_attributes in ops/resize/plan.hpp.
#include <cmath>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/onnx/export/translation.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"
#include "tilegrad/ops/reduction/statistics.hpp"
#include "tilegrad/ops/shape/views.hpp"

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

/// Applies `changes` to `x`, which has the shape of the input.
std::string apply_changes(Translation& t, std::string x, const std::vector<AxisChange>& changes, DType dtype) {
    Shape shape = t.input().shape();
    Ints changed;
    for (const std::int64_t axis : t.integers("axes")) {
        const auto& [size, scale, roi_start, roi_end] = changes[axis];
        if (size != shape[axis] || scale != 1 || roi_start != 0 || roi_end != 1) changed.push_back(axis);
    }
    if (changed.empty()) return x;
    // Integers would be rounded after each axis.
    if (runs_as_one_node(t, changed) || !is_floating(dtype)) return add_resize(t, x, changes);
    for (const std::int64_t axis : changed) {
        const std::int64_t outer = element_count("export", {shape.begin(), shape.begin() + axis});
        const std::int64_t inner = element_count("export", {shape.begin() + axis + 1, shape.end()});
        x = add_resize(t, t.reshape(x, {outer, 1, shape[axis], inner}), {{outer}, {1}, changes[axis], {inner}});
        shape[axis] = changes[axis].size;
    }
    return t.reshape(x, shape);
}

/// Axes that keep their length become weighted sums of Gathers, and the others a Resize.
std::string with_listed_taps(Translation& t) {
    const bool blends = t.text("mode") != "nearest";
    const DType dtype = blends && t.dtype() != DType::Float64 ? DType::Float32 : t.dtype();
    const Ints axes = t.integers("tap_axes");
    const Ints counts = t.integers("tap_counts");
    const Ints indices = t.integers("tap_indices");
    const Reals weights = t.reals("tap_weights");
    std::vector<AxisChange> changes = axis_changes(t);
    std::string x = t.x_as(0, dtype);
    Tensor outside = zeros({}, DType::Bool);
    for (std::int64_t i = 0, first = 0; i < std::ssize(axes); ++i) {
        const std::int64_t length = changes[axes[i]].size;
        changes[axes[i]] = {length};
        Shape along(t.input().shape().size() - axes[i], 1);
        along[0] = length;
        const auto next_part = [&](const auto& list) {
            return from_vector(std::vector(list.begin() + first, list.begin() + first + length), along);
        };
        outside = logical_or(outside, next_part(indices) < 0);
        std::string sum;
        for (std::int64_t tap = 0; tap < counts[i]; ++tap, first += length) {
            std::string term = t.add("Gather", {x, t.constant(flatten(next_part(indices)))}, {{"axis", axes[i]}});
            if (blends) term = t.add("Mul", {term, t.constant(next_part(weights).to(dtype))});
            sum = tap == 0 ? term : t.add("Add", {sum, term});
        }
        x = sum;
    }
    x = apply_changes(t, x, changes, dtype);
    if (any(outside).item<bool>()) {
        const double value = t.real("extrapolation_value");
        x = t.add("Where",
                  {t.constant(outside),
                   t.constant(full({}, is_floating(t.dtype()) ? value : std::nearbyint(value), dtype)), x});
    }
    if (blends && t.dtype() == DType::UInt8)
        x = t.add("Clip", {t.add("Round", {x}), t.constant(zeros({})), t.constant(full({}, 255))});
    return t.cast(x, dtype, t.dtype());
}

/// PyTorch's nearest pixels, by its own float32 arithmetic. A Resize breaks ties another way at some lengths.
std::string gather_nearest(Translation& t) {
    const auto as_float = [&](const std::string& x) { return t.cast(x, DType::Int64, DType::Float32); };
    const Ints axes = t.integers("axes");
    std::string x = t.x();
    for (std::size_t i = 0; i < axes.size(); ++i) {
        const std::string in = t.index(t.input().size(axes[i]));
        std::string out;
        std::string step;
        if (t.has("given_scales")) {
            const double scale = t.reals("given_scales")[i];
            out = t.add("Mul",
                        {t.cast(in, DType::Int64, DType::Float64), t.constant(full({}, scale, DType::Float64))});
            out = t.cast(out, DType::Float64, DType::Int64);
            step = t.constant(full({}, 1 / scale));
        } else {
            out = t.index(t.output().size(axes[i]));
            step = t.add("Div", {as_float(in), as_float(out)});
        }
        std::string places = as_float(t.add("Range", {t.index(0), out, t.index(1)}));
        if (t.text("given_mode") != "nearest") places = t.add("Add", {places, t.constant(full({}, 0.5))});
        places = t.cast(t.add("Mul", {places, step}), DType::Float32, DType::Int64);
        x = t.add("Gather", {x, t.add("Min", {places, t.add("Sub", {in, t.index(1)})})}, {{"axis", axes[i]}});
    }
    return x;
}

/// The attributes hold for the traced lengths. This tells whether rounding could make them wrong at others.
bool depends_on_rounding(const Translation& t) {
    const Ints axes = t.integers("axes");
    const bool picks = t.text("given_mode").starts_with("nearest") && t.text("convention") != "onnx";
    for (std::size_t i = 0; i < axes.size(); ++i) {
        if (!t.is_dynamic(axes[i])) continue;
        if (!t.has("given_scales")) {
            if (picks && t.input().shape() != t.output().shape()) return true;
            continue;
        }
        const double scale = t.reals("given_scales")[i];
        if (picks ? std::exp2(std::ilogb(scale)) != scale : static_cast<float>(scale) != scale) return true;
    }
    return false;
}

Outputs resized(Translation& t) {
    if (depends_on_rounding(t)) {
        if (t.text("convention") == "pytorch" && t.text("given_mode").starts_with("nearest"))
            return gather_nearest(t);
        t.refuse(
            "at some dynamic lengths, ONNX's Resize would round in another way; use a scale that is a power of "
            "two, or interpolate with a size");
    }
    if (t.has("no_onnx_form")) return by_other_ops(t);
    const bool keeps_aspect = t.has("keep_aspect_ratio_policy") && t.text("keep_aspect_ratio_policy") != "stretch";
    if (keeps_aspect && t.input().shape() != t.output().shape()) {
        t.need_opset(18);
        NodeAttributes attributes = resize_attributes(t);
        attributes["axes"] = t.integers("axes");
        attributes["keep_aspect_ratio_policy"] = t.text("keep_aspect_ratio_policy");
        return t.add("Resize",
                     {t.x(), t.has("roi") ? float_list(t, t.reals("roi")) : "", "", t.list(t.integers("sizes"))},
                     attributes);
    }
    return t.has("tap_axes") ? with_listed_taps(t) : apply_changes(t, t.x(), axis_changes(t), t.dtype());
}

constexpr Translator resize_table[] = {{"resize", Works::InOutputType, resized}};

}  // namespace

std::span<const Translator> resize_translators() { return resize_table; }

}  // namespace tilegrad::detail::onnx
