// ONNX's convention: `resize`.
#include <algorithm>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/ops/resize/plan.hpp"

namespace tilegrad::detail {
namespace {

constexpr std::string_view onnx_op = "resize";

/// Where an output lies in the input. Each formula divides last, so that a tie is hit exactly.
double coordinate_of(const AxisRule& rule, std::int64_t position) {
    const auto i = static_cast<double>(position);
    const auto in = static_cast<double>(rule.in);
    const auto out = static_cast<double>(rule.out);
    const auto unscaled = [&](double steps) { return steps * rule.scale.denominator / rule.scale.numerator; };
    switch (rule.coordinates) {
        case Coordinates::HalfPixel: return unscaled(i + 0.5) - 0.5;
        case Coordinates::HalfPixelSymmetric: return (in - 1) / 2 + unscaled(i + 0.5 - out / 2);
        case Coordinates::PytorchHalfPixel: return rule.out == 1 ? 0 : unscaled(i + 0.5) - 0.5;
        case Coordinates::AlignCorners:
            // With a scale, the corner is where the length would end if it were not rounded.
            return rule.out == 1 ? 0 : i * (in - 1) / ((rule.scale.given ? rule.scale.numerator * in : out) - 1);
        case Coordinates::Asymmetric: return unscaled(i);
        case Coordinates::TfHalfPixelForNn: return unscaled(i + 0.5);
        case Coordinates::TfCropAndResize: break;
    }
    const double begin = rule.roi_begin * (in - 1);
    const double end = rule.roi_end * (in - 1);
    if (rule.out == 1) return (begin + end) / 2;
    return position == rule.out - 1 ? end : begin + i * (end - begin) / (out - 1);
}

std::int64_t nearest_index(double coordinate, Rounding rounding) {
    const std::int64_t below = floor_index(coordinate);
    const double fraction = coordinate - static_cast<double>(below);
    switch (rounding) {
        case Rounding::PreferFloor: return fraction > 0.5 ? below + 1 : below;
        case Rounding::PreferCeil: return fraction >= 0.5 ? below + 1 : below;
        case Rounding::Ceil: return fraction > 0 ? below + 1 : below;
        case Rounding::Floor: break;
    }
    return below;
}

void check_options(const ResizeOptions& options, int count) {
    const ResizeOptions defaults;
    const Interpolation mode = options.mode;
    require(mode == Interpolation::Nearest || mode == Interpolation::Linear || mode == Interpolation::Cubic,
            onnx_op, "mode must be nearest, linear or cubic, but is {}; interpolate has that mode", mode);
    require_size_or_scale(onnx_op, "sizes", options.sizes, "scales", options.scales);
    reject_for_mode(onnx_op, mode, "antialias", options.antialias && is_nearest(mode));
    reject_for_mode(onnx_op, mode, "exclude_outside", options.exclude_outside && is_nearest(mode));
    reject_for_mode(onnx_op, mode, "rounding", options.rounding != defaults.rounding && !is_nearest(mode));
    reject_for_mode(onnx_op, mode, "cubic_a", options.cubic_a != defaults.cubic_a && mode != Interpolation::Cubic);
    require(std::isfinite(options.cubic_a), onnx_op, "cubic_a must be finite, but is {}", options.cubic_a);
    require(options.aspect_ratio == AspectRatio::Stretch || options.scales.empty(), onnx_op,
            "aspect_ratio {} applies to sizes, but got scales {}", options.aspect_ratio, options.scales);

    if (options.coordinates == Coordinates::TfCropAndResize) {
        require(std::ssize(options.roi) == 2 * count, onnx_op,
                "roi needs the starts and then the ends of {} axes, so {} values, but got {}", count, 2 * count,
                options.roi);
        require(std::ranges::all_of(options.roi, [](double edge) { return std::abs(edge) <= 0x1p128; }), onnx_op,
                "roi must be finite, but got {}", options.roi);
    } else {
        require(options.roi.empty(), onnx_op, "roi {} needs coordinates tf_crop_and_resize, but they are {}",
                options.roi, options.coordinates);
        require(options.extrapolation_value == 0, onnx_op,
                "extrapolation_value {} needs coordinates tf_crop_and_resize, but they are {}",
                options.extrapolation_value, options.coordinates);
    }
}

void set_lengths_by_scales(ResizePlan& plan, const Reals& given) {
    const Reals scales = checked_scales(onnx_op, "scales", given, static_cast<int>(plan.rules.size()));
    for (std::size_t i = 0; i < scales.size(); ++i) {
        AxisRule& rule = plan.rules[i];
        rule.scale = AxisScale::of(scales[i]);
        rule.out = scaled_length(onnx_op, rule.in, scales[i], static_cast<double>(rule.in) * scales[i]);
    }
}

void set_lengths_by_sizes(ResizePlan& plan, const Ints& given, AspectRatio policy) {
    const Ints sizes = per_axis(onnx_op, "sizes", given, static_cast<int>(plan.rules.size()), 0);
    std::optional<AxisScale> common;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
        AxisRule& rule = plan.rules[i];
        rule.out = sizes[i];
        require(rule.out > 0 || rule.out == rule.in, onnx_op, "sizes must be above zero, but got {}", given);
        if (rule.in == 0) continue;
        rule.scale = AxisScale::between(rule.in, rule.out);
        if (!common || (rule.scale.value() < common->value()) == (policy == AspectRatio::NotLarger)) {
            common = rule.scale;
        }
    }
    if (policy == AspectRatio::Stretch || !common) return;
    for (AxisRule& rule : plan.rules) {
        rule.scale = *common;
        const double exact = static_cast<double>(rule.in) * common->numerator / common->denominator;
        rule.out = scaled_length(onnx_op, rule.in, common->value(), exact + 0.5);
    }
}

}  // namespace

void add_onnx_taps(const AxisRule& rule, std::int64_t position, Taps& taps) {
    const double coordinate = coordinate_of(rule, position);
    const auto last = static_cast<double>(rule.in - 1);
    if (rule.coordinates == Coordinates::TfCropAndResize && (coordinate < 0 || coordinate > last)) return;
    if (rule.mode == Interpolation::Nearest) return taps.push_back({nearest_index(coordinate, rule.rounding), 1});

    const double stretch = rule.antialias ? std::max(rule.scale.denominator / rule.scale.numerator, 1.0) : 1;
    add_filter(rule, coordinate, stretch, taps);
    if (rule.exclude_outside) {
        std::erase_if(taps, [&](const Tap& tap) { return tap.index < 0 || tap.index >= rule.in; });
    }
    if (rule.exclude_outside || rule.antialias) normalize(taps);
}

}  // namespace tilegrad::detail

namespace tilegrad {

Tensor resize(const Tensor& x, const ResizeOptions& options) {
    using namespace detail;
    require(x.rank() > 0, onnx_op, "the input needs at least one axis, but has shape {}", x.shape());
    ResizePlan plan{.caller = onnx_op,
                    .axes = checked_axes(onnx_op, options.axes, x.rank()),
                    .extrapolation_value = options.extrapolation_value};
    for (int axis = 0; options.axes.empty() && axis < x.rank(); ++axis) plan.axes.push_back(axis);
    const int count = static_cast<int>(plan.axes.size());
    check_options(options, count);
    const std::size_t given = options.sizes.size() + options.scales.size();
    require(!options.axes.empty() || x.rank() != 4 || given != 2, onnx_op,
            "got 2 sizes or scales for shape {}; expected one for each of its 4 axes. For the height and width "
            "alone, add .axes = {{2, 3}}",
            x.shape());

    for (int i = 0; i < count; ++i) {
        plan.rules.push_back({.add_taps = add_onnx_taps,
                              .in = x.shape()[plan.axes[i]],
                              .mode = options.mode,
                              .coordinates = options.coordinates,
                              .rounding = options.rounding,
                              .antialias = options.antialias,
                              .exclude_outside = options.exclude_outside,
                              .cubic_a = options.cubic_a,
                              .roi_begin = options.roi.empty() ? 0 : options.roi[i],
                              .roi_end = options.roi.empty() ? 1 : options.roi[count + i]});
    }
    if (options.sizes.empty()) {
        set_lengths_by_scales(plan, options.scales);
    } else {
        set_lengths_by_sizes(plan, options.sizes, options.aspect_ratio);
    }
    for (int i = 0; i < count; ++i) {
        AxisRule& rule = plan.rules[i];
        const bool empty_batch = rule.in == 0 && rule.out == 0 && plan.axes[i] < 2;
        if (empty_batch || onnx_skips(rule)) rule.add_taps = add_same_position;
    }
    return run_resize(x, std::move(plan));
}

std::string_view to_string(Interpolation mode) {
    constexpr std::string_view names[] = {"nearest", "nearest-exact", "linear", "cubic", "lanczos", "area"};
    return names[static_cast<int>(mode)];
}

std::string_view to_string(Coordinates coordinates) {
    constexpr std::string_view names[] = {"half_pixel",        "half_pixel_symmetric", "pytorch_half_pixel",
                                          "align_corners",     "asymmetric",           "tf_half_pixel_for_nn",
                                          "tf_crop_and_resize"};
    return names[static_cast<int>(coordinates)];
}

std::string_view to_string(Rounding rounding) {
    constexpr std::string_view names[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"};
    return names[static_cast<int>(rounding)];
}

std::string_view to_string(AspectRatio policy) {
    constexpr std::string_view names[] = {"stretch", "not_larger", "not_smaller"};
    return names[static_cast<int>(policy)];
}

}  // namespace tilegrad
