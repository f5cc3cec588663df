// What the three front ends make of their options, and the checks that they share.
#pragma once

#include <string_view>

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/framework/primitives/resample.hpp"
#include "tilegrad/ops/resize/axis_rule.hpp"
#include "tilegrad/ops/resize/tap_cache.hpp"

namespace tilegrad::detail {

struct ResizePlan {
    std::string_view caller;  ///< The function that errors name.
    DType dtype = DType::Float32;
    Ints axes;
    SmallVector<AxisRule, 3> rules;  ///< One for each of `axes`.
    ByteResults bytes;
    double extrapolation_value = 0;  ///< For outputs without taps.
};

/// Runs the op "resize".
Tensor run_resize(const Tensor& x, ResizePlan plan);

/// The attributes of the op "resize": those of an ONNX Resize (opset 19) that gives the same pixels.
///
/// They have ONNX's names and values: mode, coordinate_transformation_mode, axes, and one of sizes and scales
/// (which are exact as float32); then, where they apply, nearest_mode, cubic_coeff_a, antialias, exclude_outside,
/// keep_aspect_ratio_policy, roi and extrapolation_value.
///
/// If no Resize gives these pixels there are only mode, axes, sizes and no_onnx_form, a sentence that says why. If
/// the op then only picks elements, gather_indices lists them for one axis after the other.
///
/// For an export with dynamic lengths, convention, given_mode and given_scales say what the caller asked for.
Attributes onnx_attributes(const ResizePlan& plan);

/// Fails unless exactly one of the two options is given.
void require_size_or_scale(std::string_view op, std::string_view size_name, const Ints& size,
                           std::string_view scale_name, const Reals& scale);
/// One scale for each of `count` axes, from one per axis or one for all. Each must be finite and above zero.
Reals checked_scales(std::string_view op, std::string_view option, const Reals& scales, int count);
/// The length that `product`, which is `length` times `scale`, rounds down to. It must be a possible one.
std::int64_t scaled_length(std::string_view op, std::int64_t length, double scale, double product);
/// Fails if an option `is_set` that `mode` would ignore.
void reject_for_mode(std::string_view op, Interpolation mode, std::string_view option, bool is_set);

/// Whether the mode only picks elements.
constexpr bool is_nearest(Interpolation mode) {
    return mode == Interpolation::Nearest || mode == Interpolation::NearestExact;
}

/// PyTorch's rule for one axis, which Paddle's area mode and antialiasing follow too.
AxisRule pytorch_rule(std::int64_t in, std::int64_t out, AxisScale scale, const InterpolateOptions& options,
                      DType dtype);

/// Sums in float32 fall a little short of a whole or a half that they should hit. This makes up for it.
inline constexpr float byte_rounding_slack = 0x1p-13F;

}  // namespace tilegrad::detail
