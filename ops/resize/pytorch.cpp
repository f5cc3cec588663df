// PyTorch's convention: `interpolate`. It computes coordinates in float32 unless the data is float64, and so do we.
#include <algorithm>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/ops/common/batch_axis.hpp"
#include "tilegrad/ops/resize/plan.hpp"

namespace tilegrad::detail {
namespace {

constexpr std::string_view pytorch_op = "interpolate";

/// Input steps per output step.
template <class Real>
Real step_of(const AxisRule& rule) {
    if (rule.coordinates == Coordinates::AlignCorners) {
        return rule.out > 1 ? static_cast<Real>(rule.in - 1) / static_cast<Real>(rule.out - 1) : 0;
    }
    if (rule.scale.given) return static_cast<Real>(1 / rule.scale.numerator);
    return static_cast<Real>(rule.in) / static_cast<Real>(rule.out);
}

/// A filter as wide as the step, over the pixels that are inside, as Pillow has it.
template <class Real>
void add_antialiased_taps(const AxisRule& rule, std::int64_t position, Taps& taps) {
    const Real step = step_of<Real>(rule);
    const double stretch = std::max<Real>(step, 1);
    const double radius = filter_radius(rule.mode) * stretch;
    const double centre = static_cast<Real>(step * (static_cast<double>(position) + 0.5));
    const std::int64_t end = std::min(floor_index(centre + radius + 0.5), rule.in);
    for (auto index = std::max<std::int64_t>(floor_index(centre - radius + 0.5), 0); index < end; ++index) {
        taps.push_back({index, filter_weight(rule, (static_cast<double>(index) + 0.5 - centre) / stretch)});
    }
    normalize(taps);
}

template <class Real>
void add_filter_taps(const AxisRule& rule, std::int64_t position, Taps& taps) {
    if (rule.antialias) return add_antialiased_taps<Real>(rule, position, taps);
    const auto i = static_cast<Real>(position);
    const Real step = step_of<Real>(rule);
    // PyTorch's vector builds round this multiply-add once.
    const Real coordinate =
        rule.coordinates == Coordinates::AlignCorners ? step * i : std::fma(step, i + Real{0.5}, Real{-0.5});
    add_filter(rule, coordinate, 1, taps);
}

void check_options(const InterpolateOptions& options) {
    const Interpolation mode = options.mode;
    const bool filters = mode == Interpolation::Linear || mode == Interpolation::Cubic;
    require_size_or_scale(pytorch_op, "size", options.size, "scale_factor", options.scale_factor);
    require(!options.recompute_scale_factor || options.size.empty(), pytorch_op,
            "recompute_scale_factor needs a scale_factor, but got size {}", options.size);
    reject_for_mode(pytorch_op, mode, "align_corners", options.align_corners && !filters);
    if (mode == Interpolation::Lanczos) {
        require(options.antialias, pytorch_op,
                "mode lanczos always antialiases; set antialias, as PyTorch asks too");
    } else {
        reject_for_mode(pytorch_op, mode, "antialias", options.antialias && !filters);
    }
}

}  // namespace

void add_pytorch_taps(const AxisRule& rule, std::int64_t position, Taps& taps) {
    if (is_nearest(rule.mode)) {
        // In float32 for every dtype, so that a float64 check sees the function that float32 trains.
        const double i = static_cast<double>(position) + (rule.mode == Interpolation::NearestExact ? 0.5 : 0);
        taps.push_back({floor_index(static_cast<float>(i * step_of<float>(rule))), 1});
    } else if (rule.mode == Interpolation::Area) {
        const std::int64_t begin = position * rule.in / rule.out;
        const std::int64_t end = ceil_div((position + 1) * rule.in, rule.out);
        for (std::int64_t index = begin; index < end; ++index) taps.push_back({index, 1});
        normalize(taps);
    } else if (rule.single_precision) {
        add_filter_taps<float>(rule, position, taps);
    } else {
        add_filter_taps<double>(rule, position, taps);
    }
}

AxisRule pytorch_rule(std::int64_t in, std::int64_t out, AxisScale scale, const InterpolateOptions& options,
                      DType dtype) {
    AxisRule rule{.add_taps = add_pytorch_taps,
                  .in = in,
                  .out = out,
                  .scale = scale,
                  .mode = options.mode,
                  .coordinates = options.align_corners ? Coordinates::AlignCorners : Coordinates::HalfPixel,
                  .antialias = options.antialias,
                  .exclude_outside = options.antialias,
                  .single_precision = is_floating(dtype) && dtype != DType::Float64,
                  .cubic_a = options.antialias ? -0.5 : -0.75};
    if (options.mode == Interpolation::Nearest) {
        rule.coordinates = Coordinates::Asymmetric;
        rule.rounding = Rounding::Floor;
    } else if (options.mode == Interpolation::NearestExact) {
        rule.rounding = Rounding::PreferCeil;
    }
    return rule;
}

}  // namespace tilegrad::detail

namespace tilegrad {

Tensor interpolate(const Tensor& x, const InterpolateOptions& options) {
    using namespace detail;
    require(x.rank() >= 3, pytorch_op,
            "the input must be (N, C) and then the axes to resize, but has shape {}; unsqueeze(x, 0) adds an axis "
            "in front",
            x.shape());
    require_batch_axis(pytorch_op, "size", options.size, x.shape());
    require_batch_axis(pytorch_op, "scale_factor", options.scale_factor, x.shape());
    check_options(options);
    const int count = x.rank() - 2;
    const Ints sizes = per_axis(pytorch_op, "size", options.size, count, 0);
    const Reals scales =
        options.size.empty() ? checked_scales(pytorch_op, "scale_factor", options.scale_factor, count) : Reals();
    // PyTorch filters uint8 only in 2-D: with integer weights, rounding after each axis.
    const bool fixed_point = x.dtype() == DType::UInt8 && count == 2 && options.mode != Interpolation::Area;
    // Its other kernels follow the scale even where that leaves the length as it is.
    const bool copies_unchanged = options.mode == Interpolation::Linear || options.antialias ||
                                  (x.dtype() == DType::UInt8 && !is_nearest(options.mode));

    ResizePlan plan{
        .caller = pytorch_op,
        .bytes = {.rounding = {.bias = fixed_point ? 0.5F : 0.5F + byte_rounding_slack, .to_even = false},
                  .after_each_axis = fixed_point}};
    for (int i = 0; i < count; ++i) {
        const std::int64_t in = x.shape()[2 + i];
        const std::int64_t out =
            scales.empty() ? sizes[i]
                           : scaled_length(pytorch_op, in, scales[i], static_cast<double>(in) * scales[i]);
        const bool by_scale = !scales.empty() && !options.recompute_scale_factor;
        const AxisScale scale = by_scale ? AxisScale::of(scales[i]) : AxisScale::between(in, out);
        plan.axes.push_back(2 + i);
        AxisRule rule = pytorch_rule(in, out, scale, options, x.dtype());
        rule.fixed_point = fixed_point;
        if (in == out && in > 0 && copies_unchanged) rule.leave_as_it_is();
        plan.rules.push_back(rule);
    }
    return run_resize(x, std::move(plan));
}

}  // namespace tilegrad
