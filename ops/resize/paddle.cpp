// Paddle's convention: `paddle::interpolate`. Its step between outputs is a float32, whatever the data is.
#include <algorithm>
#include <cctype>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/ops/common/batch_axis.hpp"
#include "tilegrad/ops/resize/plan.hpp"

namespace tilegrad::detail {
namespace {

constexpr std::string_view paddle_op = "paddle::interpolate";

/// Input steps per output step.
float step_of(const AxisRule& rule) {
    if (rule.out == 1) return 0;
    if (rule.coordinates == Coordinates::AlignCorners) {
        return static_cast<float>(rule.in - 1) / static_cast<float>(rule.out - 1);
    }
    if (rule.scale.given) return static_cast<float>(std::min(1 / rule.scale.numerator, 0x1p64));
    return static_cast<float>(rule.in) / static_cast<float>(rule.out);
}

template <class Real>
double coordinate_of(const AxisRule& rule, std::int64_t position) {
    const auto i = static_cast<Real>(position);
    const Real step = step_of(rule);
    return rule.coordinates == Coordinates::HalfPixel ? step * (i + Real{0.5}) - Real{0.5} : step * i;
}

void add_paddle_taps(const AxisRule& rule, std::int64_t position, Taps& taps) {
    const double coordinate =
        rule.single_precision ? coordinate_of<float>(rule, position) : coordinate_of<double>(rule, position);
    if (rule.mode == Interpolation::Nearest) {
        taps.push_back({floor_index(rule.rounding == Rounding::Floor ? coordinate : coordinate + 0.5), 1});
    } else {
        add_filter(rule, coordinate, 1, taps);
    }
}

AxisRule paddle_rule(std::int64_t in, std::int64_t out, AxisScale scale, const paddle::InterpolateOptions& options,
                     DType dtype) {
    if (options.antialias || options.mode == Interpolation::Area) {
        return pytorch_rule(
            in, out, scale,
            {.mode = options.mode, .align_corners = options.align_corners, .antialias = options.antialias}, dtype);
    }
    const bool nearest = options.mode == Interpolation::Nearest;
    AxisRule rule{
        .add_taps = add_paddle_taps,
        .in = in,
        .out = out,
        .scale = scale,
        .mode = options.mode,
        .coordinates = nearest || options.align_mode == 1 ? Coordinates::Asymmetric : Coordinates::HalfPixel,
        .single_precision = options.mode != Interpolation::Cubic || dtype != DType::Float64};
    if (options.align_corners) rule.coordinates = Coordinates::AlignCorners;
    if (nearest) rule.rounding = options.align_corners ? Rounding::PreferCeil : Rounding::Floor;
    return rule;
}

void check_options(const paddle::InterpolateOptions& options) {
    const Interpolation mode = options.mode;
    const bool filters = mode == Interpolation::Linear || mode == Interpolation::Cubic;
    require(filters || mode == Interpolation::Nearest || mode == Interpolation::Area, paddle_op,
            "mode must be nearest, linear, cubic or area, but is {}", mode);
    require(options.version == 1 || options.version == 2, paddle_op, "version must be 1 or 2, but is {}",
            options.version);
    require(options.align_mode == 0 || options.align_mode == 1, paddle_op, "align_mode must be 0 or 1, but is {}",
            options.align_mode);
    reject_for_mode(paddle_op, mode, "align_mode", options.align_mode == 1 && mode != Interpolation::Linear);
    reject_for_mode(paddle_op, mode, "align_corners", options.align_corners && mode == Interpolation::Area);
    reject_for_mode(paddle_op, mode, "antialias", options.antialias && !filters);
    require(!options.antialias || (options.version == 2 && options.align_mode == 0), paddle_op,
            "antialias needs version 2 and align_mode 0, but got {} and {}", options.version, options.align_mode);
    require(!options.recompute_scale_factor || !options.scale_factor.empty(), paddle_op,
            "recompute_scale_factor needs a scale_factor, but got none");
    if (!options.out_size && options.size_tensor.empty()) {
        require_size_or_scale(paddle_op, "size", options.size, "scale_factor", options.scale_factor);
    }
    const Reals& scales = options.scale_factor;
    require(options.version == 2 || std::ranges::adjacent_find(scales, std::not_equal_to()) == scales.end(),
            paddle_op, "version 1 has one scale for all axes, but scale_factor is {}", scales);
}

/// The first spatial axis of `x`: 1 if the channels come last, else 2.
int first_spatial_axis(const Tensor& x, const paddle::InterpolateOptions& options) {
    require(x.rank() >= 3, paddle_op, "the input needs a batch axis, channels and axes to resize, but has shape {}",
            x.shape());
    if (options.data_format.empty()) return 2;
    std::string format = options.data_format;
    for (char& letter : format) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
    // The first ops, which no Python function stands before, spell the two orders alike at every rank.
    if (options.version == 1 && (format == "NCHW" || format == "NHWC")) return format == "NCHW" ? 2 : 1;

    require(x.rank() <= 5, paddle_op, "no data_format fits shape {}, so leave it empty, but got \"{}\"", x.shape(),
            options.data_format);
    const std::string spatial = std::string("DHW").substr(5 - x.rank());
    if (format == "NC" + spatial) return 2;
    require(format == "N" + spatial + "C", paddle_op,
            R"(data_format must be "NC{}" or "N{}C" for shape {}, but is "{}")", spatial, spatial, x.shape(),
            options.data_format);
    return 1;
}

void append_lengths(std::string_view option, const Tensor& tensor, std::int64_t count, Ints& lengths) {
    require(tensor.defined(), paddle_op, "{} holds an undefined tensor", option);
    require(tensor.dtype() == DType::Int32 || tensor.dtype() == DType::Int64, paddle_op,
            "{} must be int32 or int64, but is {}", option, tensor.dtype());
    require(tensor.rank() <= 1 && tensor.numel() == count, paddle_op, "{} must have shape ({}), but has {}", option,
            count, tensor.shape());
    for (const std::int64_t length : tensor.to_vector<std::int64_t>()) lengths.push_back(length);
}

/// The lengths that the size tensors ask for, or none.
Ints lengths_from_tensors(const paddle::InterpolateOptions& options, int count) {
    Ints lengths;
    if (!options.size_tensor.empty()) {
        require(std::ssize(options.size_tensor) == count, paddle_op,
                "size_tensor needs one tensor for each of the {} spatial axes, but has {}", count,
                options.size_tensor.size());
        for (const Tensor& length : options.size_tensor) append_lengths("size_tensor", length, 1, lengths);
    } else if (options.out_size) {
        append_lengths("out_size", *options.out_size, count, lengths);
    }
    return lengths;
}

std::int64_t length_by_scale(std::int64_t in, double scale, int version) {
    const double product = static_cast<double>(in) * scale;
    if (version == 2 || product > max_elements) return scaled_length(paddle_op, in, scale, product);
    return scaled_length(paddle_op, in, scale, static_cast<float>(in) * static_cast<float>(scale));
}

}  // namespace
}  // namespace tilegrad::detail

namespace tilegrad::paddle {

Tensor interpolate(const Tensor& x, const InterpolateOptions& options) {
    using namespace detail;
    const int first_axis = first_spatial_axis(x, options);
    require_batch_axis(paddle_op, "size", options.size, x.shape());
    require_batch_axis(paddle_op, "scale_factor", options.scale_factor, x.shape());
    const int count = x.rank() - 2;
    const Reals scales = options.scale_factor.empty()
                             ? Reals()
                             : checked_scales(paddle_op, "scale_factor", options.scale_factor, count);
    check_options(options);
    const Ints sizes = per_axis(paddle_op, "size", options.size, count, 0);
    const Ints overrides = lengths_from_tensors(options, count);
    // Version 2 samples by the scale even where out_size sets the length.
    const bool by_scale =
        !scales.empty() && options.version == 2 && options.size_tensor.empty() && !options.recompute_scale_factor;

    ResizePlan plan{.caller = paddle_op, .bytes = {.rounding = {.bias = byte_rounding_slack, .to_even = false}}};
    for (int i = 0; i < count; ++i) {
        const std::int64_t in = x.shape()[first_axis + i];
        std::int64_t out = overrides.empty() ? sizes[i] : overrides[i];
        if (overrides.empty() && !scales.empty()) out = length_by_scale(in, scales[i], options.version);
        const AxisScale scale = by_scale ? AxisScale::of(scales[i]) : AxisScale::between(in, out);
        plan.axes.push_back(first_axis + i);
        plan.rules.push_back(paddle_rule(in, out, scale, options, x.dtype()));
    }
    if (std::ranges::all_of(plan.rules, [](const AxisRule& rule) { return rule.in == rule.out && rule.in > 0; })) {
        for (AxisRule& rule : plan.rules) rule.leave_as_it_is();
    }
    return run_resize(x, std::move(plan));
}

}  // namespace tilegrad::paddle
