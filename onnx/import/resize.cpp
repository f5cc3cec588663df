// Resize and Upsample, in every version that ONNX has had.
#include "tilegrad/ops/resize/resize.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "tilegrad/framework/format.hpp"
#include "tilegrad/onnx/import/node_reader.hpp"
#include "tilegrad/ops/elementwise/math.hpp"

namespace tilegrad::detail::onnx {
namespace {

Reals reals_from(const Tensor& input, const Reals& attribute = {}) {
    if (!input.defined()) return attribute;
    require_list_of_axes(input.numel(), 2);
    return input.to_vector<double>();
}

/// The scale that PyTorch was given for an axis of `length`, as far as the float32 in its file tells. Length 10 at
/// 0.7 gives 7 there, and the nearest float32 would give 6.
double unrounded_scale(double stored, std::int64_t length) {
    const auto single = static_cast<float>(stored);
    if (!(single > 0 && single < max_elements && length > 0)) return stored;
    // Float32 keeps every decimal of six digits apart.
    const std::string text = fmt::format("{:.6g}", stored);
    double decimal = 0;
    std::from_chars(text.data(), text.data() + text.size(), decimal);
    if (static_cast<float>(decimal) == single) return decimal;
    const auto in = static_cast<double>(length);
    const double out = std::round(in * stored);
    const double ratio = out / in;
    if (static_cast<float>(ratio) != single) return stored;
    return in * ratio < out ? std::nextafter(ratio, 2 * ratio) : ratio;
}

void unround_scales(ResizeOptions& options, const Tensor& x) {
    if (!options.axes.empty() || options.scales.size() != x.shape().size()) return;
    for (int axis = 0; axis < x.rank(); ++axis)
        options.scales[axis] = unrounded_scale(options.scales[axis], x.size(axis));
}

/// The call of `interpolate` that PyTorch exports as this Resize, if there is one.
std::optional<InterpolateOptions> exported_call(const ResizeOptions& options, const Tensor& x) {
    const auto spatial = [](const auto& list) {
        return std::decay_t<decltype(list)>(list.begin() + 2, list.end());
    };
    if (x.rank() < 3 || !options.axes.empty() || options.aspect_ratio != AspectRatio::Stretch ||
        options.sizes.size() + options.scales.size() != x.shape().size() || options.antialias ||
        options.exclude_outside || options.cubic_a != ResizeOptions().cubic_a) {
        return std::nullopt;
    }
    InterpolateOptions call{.mode = options.mode,
                            .align_corners = options.coordinates == Coordinates::AlignCorners};
    if (options.scales.empty() && options.sizes[0] == x.size(0) && options.sizes[1] == x.size(1)) {
        call.size = spatial(options.sizes);
    } else if (options.sizes.empty() && options.scales[0] == 1 && options.scales[1] == 1) {
        call.scale_factor = spatial(options.scales);
    } else {
        return std::nullopt;
    }
    const bool has_its_positions =
        options.mode == Interpolation::Nearest
            ? options.coordinates == Coordinates::Asymmetric && options.rounding == Rounding::Floor
            : is_floating(x.dtype()) && (call.align_corners || options.coordinates == Coordinates::HalfPixel);
    return has_its_positions ? std::optional(call) : std::nullopt;
}

/// `resize` blends only floats and uint8; ONNX lets other integers be blended too.
Tensor resize_any(const Tensor& x, const ResizeOptions& options) {
    if (is_floating(x.dtype()) || x.dtype() == DType::UInt8 || options.mode == Interpolation::Nearest)
        return resize(x, options);
    return round(resize(x.to(DType::Float64), options)).to(x.dtype());
}

/// Upsample and Resize-10 name no rule. As onnxruntime and ONNX's tests have it, coordinates are asymmetric, and
/// nearest rounds down on axes that grow and up on those that shrink.
Step import_upsample(NodeReader& node) {
    using enum Interpolation;
    const auto mode =
        node.choice<Interpolation>("mode", {{"nearest", Nearest}, {"linear", Linear}, {"bilinear", Linear}});
    Reals listed = node.reals("scales");
    if (node.opset() < 7) {
        node.need("height_scale");
        node.need("width_scale");
        listed = {1, 1, node.real("height_scale", 1), node.real("width_scale", 1)};
    } else if (!node.has_input(1)) {
        node.need("scales");
    }
    return [mode, listed, by_pytorch = node.by_pytorch()](Arguments& x) {
        ResizeOptions options{
            .scales = reals_from(x[1], listed), .mode = mode, .coordinates = Coordinates::Asymmetric};
        if (by_pytorch) unround_scales(options, x[0]);
        if (mode != Nearest) {
            warn_if_tracked("Upsample", "scales", x[1]);
            return resize_any(x[0], options);
        }
        if (std::ranges::any_of(options.scales, [](double scale) { return scale < 1; })) {
            ResizeOptions shrink = options;
            shrink.rounding = Rounding::Ceil;
            for (double& scale : shrink.scales) scale = std::min(scale, 1.0);
            for (double& scale : options.scales) scale = std::max(scale, 1.0);
            x[0] = resize(x[0], shrink);
        }
        options.rounding = Rounding::Floor;
        return resize(x[0], options);
    };
}

/// ONNX ignores the attributes that a mode has no use for, where `resize` refuses them.
ResizeOptions resize_attributes(NodeReader& node) {
    using enum Coordinates;
    ResizeOptions options{.axes = node.integers("axes")};
    options.mode = spelled<Interpolation::Nearest, Interpolation::Linear, Interpolation::Cubic>(node, "mode");
    options.coordinates = spelled<HalfPixel, HalfPixelSymmetric, PytorchHalfPixel, AlignCorners, Asymmetric,
                                  TfHalfPixelForNn, TfCropAndResize>(node, "coordinate_transformation_mode");
    options.aspect_ratio = spelled<AspectRatio::Stretch, AspectRatio::NotLarger, AspectRatio::NotSmaller>(
        node, "keep_aspect_ratio_policy");
    node.ignore({"nearest_mode", "antialias", "exclude_outside", "cubic_coeff_a", "extrapolation_value"});
    if (options.mode == Interpolation::Nearest) {
        options.rounding = spelled<Rounding::PreferFloor, Rounding::PreferCeil, Rounding::Floor, Rounding::Ceil>(
            node, "nearest_mode");
    } else {
        options.antialias = node.flag("antialias");
        options.exclude_outside = node.flag("exclude_outside");
    }
    if (options.mode == Interpolation::Cubic) options.cubic_a = node.real("cubic_coeff_a", options.cubic_a);
    if (options.coordinates == TfCropAndResize) options.extrapolation_value = node.real("extrapolation_value", 0);
    return options;
}

/// Sizes in place of the scales. With align_corners, the corners then meet even if a product has a fraction.
void use_whole_lengths(ResizeOptions& options, const Tensor& x) {
    if (options.scales.size() != (options.axes.empty() ? x.shape().size() : options.axes.size())) return;
    Ints sizes;
    for (const double scale : options.scales) {
        const auto axis = options.axes.empty() ? std::ssize(sizes) : options.axes[sizes.size()];
        const double length = static_cast<double>(x.size(axis)) * scale;
        if (!(scale > 0 && length <= max_elements)) return;  // `resize` says what is wrong.
        sizes.push_back(static_cast<std::int64_t>(length));
    }
    options.sizes = sizes;
    options.scales.clear();
}

/// For align_corners with scales, ONNX's tests long went by the fractional length. Its current ones, which are of
/// opset 18 and later, go by the whole length, as onnxruntime and PyTorch do.
///
/// A file that PyTorch wrote gives PyTorch's pixels, on which its weights were trained.
Step import_resize(NodeReader& node) {
    if (node.opset() < 11) return import_upsample(node);
    return [attributes = resize_attributes(node), by_pytorch = node.by_pytorch(),
            whole_lengths = node.opset() >= 18 || node.by_pytorch()](Arguments& x) {
        ResizeOptions options = attributes;
        options.scales = reals_from(x[2]);
        options.sizes = axis_list_from(x[3]);
        if (options.coordinates == Coordinates::TfCropAndResize) options.roi = reals_from(x[1]);
        // Nearest is constant between its steps.
        if (options.mode != Interpolation::Nearest) {
            if (!options.roi.empty()) warn_if_tracked("Resize", "roi", x[1]);
            if (!options.scales.empty()) warn_if_tracked("Resize", "scales", x[2]);
        }
        if (options.sizes.empty()) options.aspect_ratio = AspectRatio::Stretch;
        if (by_pytorch) {
            unround_scales(options, x[0]);
            if (const auto call = exported_call(options, x[0])) {
                const Tensor y = interpolate(x[0], *call);
                // PyTorch's nearest copies a small image that keeps its shape, and onnxruntime any image.
                return call->mode == Interpolation::Nearest && y.rank() == 4 && y.shape() == x[0].shape() ? x[0]
                                                                                                          : y;
            }
        }
        if (whole_lengths && options.sizes.empty() && options.coordinates == Coordinates::AlignCorners)
            use_whole_lengths(options, x[0]);
        return resize_any(x[0], options);
    };
}

constexpr Importer resize_table[] = {
    {"Resize", {.optional = 3, .trained = 1}, import_resize},
    {"Upsample", {.optional = 1, .trained = 1}, import_upsample},
};

}  // namespace

std::span<const Importer> resize_importers() { return resize_table; }

}  // namespace tilegrad::detail::onnx
