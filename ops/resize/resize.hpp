// Resizing by the rules of ONNX, PyTorch and Paddle; docs/porting.md compares them.
//
// All three take any floating dtype and uint8, and the nearest modes take every dtype. The result keeps the
// input's layout. An option that the mode would ignore is an error, so leave it at its default.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// How values between the input's positions are found. Each works at any rank.
enum class Interpolation { Nearest, NearestExact, Linear, Cubic, Lanczos, Area };

/// Where an output position lies in the input: ONNX's `coordinate_transformation_mode`.
enum class Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    AlignCorners,
    Asymmetric,
    TfHalfPixelForNn,
    TfCropAndResize
};

/// Which neighbour is the nearest: ONNX's `nearest_mode`.
enum class Rounding { PreferFloor, PreferCeil, Floor, Ceil };

/// How `sizes` are met: ONNX's `keep_aspect_ratio_policy`.
enum class AspectRatio { Stretch, NotLarger, NotSmaller };

/// The name in lower case, as in "nearest-exact".
std::string_view to_string(Interpolation mode);
/// ONNX's name, as in "half_pixel".
std::string_view to_string(Coordinates coordinates);
/// ONNX's name, as in "round_prefer_floor".
std::string_view to_string(Rounding rounding);
/// ONNX's name, as in "not_larger".
std::string_view to_string(AspectRatio policy);

/// The inputs and attributes of ONNX's Resize. Give either `sizes` or `scales`.
struct ResizeOptions {
    Ints sizes;                                        ///< The lengths of the result.
    Reals scales;                                      ///< A length becomes floor(length * scale).
    Ints axes;                                         ///< What the lists refer to. Empty: every axis.
    Interpolation mode = Interpolation::Nearest;       ///< Nearest, Linear or Cubic.
    Coordinates coordinates = Coordinates::HalfPixel;  ///< Where an output position lies in the input.
    Rounding rounding = Rounding::PreferFloor;         ///< Nearest only.
    bool antialias = false;                            ///< Widens the filter on axes that shrink.
    double cubic_a = -0.75;                            ///< Cubic only.
    bool exclude_outside = false;    ///< Drops taps beyond the edge, where the default repeats the edge.
    Reals roi;                       ///< TfCropAndResize only: all starts, then all ends; 0 to 1 is all.
    double extrapolation_value = 0;  ///< TfCropAndResize only: the result outside the input.
    AspectRatio aspect_ratio = AspectRatio::Stretch;  ///< With `sizes` only.
};

/// ONNX's Resize and PopXL's interpolate, over any axes. uint8 results round half to even and saturate.
Tensor resize(const Tensor& x, const ResizeOptions& options);

/// The arguments of PyTorch's `interpolate`. Give either `size` or `scale_factor`.
struct InterpolateOptions {
    Ints size;                                    ///< The spatial lengths of the result.
    Reals scale_factor;                           ///< A length becomes floor(length * scale_factor).
    Interpolation mode = Interpolation::Nearest;  ///< Linear is also PyTorch's bilinear and trilinear.
    bool align_corners = false;                   ///< Linear and Cubic only.
    bool recompute_scale_factor = false;          ///< Samples by the ratio of the lengths, not by `scale_factor`.
    bool antialias = false;                       ///< Linear and Cubic may have it; Lanczos must.
};

/// PyTorch's `interpolate`, over the axes after (N, C). uint8 results round half up and saturate.
///
/// An input of rank 3 is a batch of 1-D signals, so give one image (C, H, W) as `unsqueeze(image, 0)`.
Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

namespace paddle {

/// The inputs and attributes of Paddle's interpolation ops, with the defaults of its Python function.
struct InterpolateOptions {
    Ints size;                                    ///< The spatial lengths of the result.
    Reals scale_factor;                           ///< What the lengths are multiplied by.
    Interpolation mode = Interpolation::Nearest;  ///< Nearest, Linear, Cubic or Area.
    bool align_corners = false;                   ///< The first and last positions stay where they are.
    int align_mode = 0;              ///< Linear only. 0 lines up the pixels' centres, 1 their first edges.
    std::string data_format;         ///< What the axes of the shape mean: "NCW", "NHWC", ... Empty: (N, C, ...).
    std::optional<Tensor> out_size;  ///< Integers, one per spatial axis. Overrides `size` and `scale_factor`.
    Tensors size_tensor;             ///< One integer each, one per spatial axis. Overrides `out_size`.
    int version = 2;                 ///< 1: linear_interp and its kin. 2: the *_v2 ops, which Python calls.
    bool recompute_scale_factor = false;  ///< Samples by the ratio of the lengths, as version 1 always does.
    bool antialias = false;               ///< Linear and Cubic of version 2 only.
};

/// Paddle's `interpolate`, over the spatial axes. uint8 results are truncated and saturate.
Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

}  // namespace paddle
}  // namespace tilegrad
