// Resize and Upsample, in every version that ONNX has had.
#include "tilegrad/ops/resize/resize.hpp"

#include <algorithm>

#include "tilegrad/onnx/import/node_reader.hpp"
#include "tilegrad/ops/math.hpp"

namespace tilegrad::detail::onnx {
namespace {

Reals reals_from(const Tensor& input, const Reals& attribute = {}) {
    return input.defined() ? Reals(input.to_vector<double>()) : attribute;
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
    return [mode, listed](Arguments& x) {
        ResizeOptions options{
            .scales = reals_from(x[1], listed), .mode = mode, .coordinates = Coordinates::Asymmetric};
        if (mode != Nearest) return resize_any(x[0], options);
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
Step import_resize(NodeReader& node) {
    if (node.opset() < 11) return import_upsample(node);
    return [attributes = resize_attributes(node), whole_lengths = node.opset() >= 18](Arguments& x) {
        ResizeOptions options = attributes;
        options.scales = reals_from(x[2]);
        options.sizes = list_from(x[3]);
        if (options.coordinates == Coordinates::TfCropAndResize) options.roi = reals_from(x[1]);
        if (!options.sizes.empty()) return resize_any(x[0], options);
        options.aspect_ratio = AspectRatio::Stretch;
        if (whole_lengths && options.coordinates == Coordinates::AlignCorners) use_whole_lengths(options, x[0]);
        return resize_any(x[0], options);
    };
}

constexpr Importer table[] = {
    {"Resize", {.optional = 3, .trained = 1}, import_resize},
    {"Upsample", {.optional = 1, .trained = 1}, import_upsample},
};

}  // namespace

std::span<const Importer> resize_importers() { return table; }

}  // namespace tilegrad::detail::onnx
