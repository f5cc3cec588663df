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

/// The interpolation mode. Every mode works for any number of spatial axes.
enum class Interpolation { Nearest, NearestExact, Linear, Cubic, Lanczos, Area };

/// How an output coordinate maps to an input coordinate: ONNX's `coordinate_transformation_mode`.
enum class Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    AlignCorners,
    Asymmetric,
    TfHalfPixelForNn,
    TfCropAndResize
};

/// How nearest-neighbour mode rounds a coordinate: ONNX's `nearest_mode`.
enum class Rounding { PreferFloor, PreferCeil, Floor, Ceil };

/// Whether `sizes` may change the aspect ratio: ONNX's `keep_aspect_ratio_policy`.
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
    Ints sizes;    ///< The output length of each of `axes`.
    Reals scales;  ///< A length becomes floor(length * scale).
    Ints axes;     ///< The axes that `sizes`, `scales` and `roi` refer to. Defaults to all axes.
    Interpolation mode = Interpolation::Nearest;       ///< Nearest, Linear or Cubic.
    Coordinates coordinates = Coordinates::HalfPixel;  ///< How output coordinates map to input coordinates.
    Rounding rounding = Rounding::PreferFloor;         ///< The rounding of coordinates, for Nearest only.
    bool antialias = false;                            ///< Widens the filter on axes that shrink.
    double cubic_a = -0.75;                            ///< ONNX's `cubic_coeff_a`, for Cubic only.
    /// Gives no weight to samples outside the input. By default the edge value is repeated.
    bool exclude_outside = false;
    Reals roi;  ///< The crop for TfCropAndResize: all starts and then all ends, as fractions of the length.
    /// The value of outputs that fall outside the input, for TfCropAndResize only.
    double extrapolation_value = 0;
    AspectRatio aspect_ratio = AspectRatio::Stretch;  ///< Applies only together with `sizes`.
};

/// ONNX's Resize and PopXL's interpolate, over any axes. uint8 results round half to even and saturate.
Tensor resize(const Tensor& x, const ResizeOptions& options);

/// The arguments of PyTorch's `interpolate`. Give either `size` or `scale_factor`.
struct InterpolateOptions {
    Ints size;                                    ///< The spatial lengths of the result.
    Reals scale_factor;                           ///< A length becomes floor(length * scale_factor).
    Interpolation mode = Interpolation::Nearest;  ///< Linear also covers PyTorch's bilinear and trilinear.
    bool align_corners = false;  ///< Aligns the centres of the corner pixels, for Linear and Cubic only.
    /// Maps coordinates by the ratio of the output and input lengths, instead of by `scale_factor`.
    bool recompute_scale_factor = false;
    bool antialias = false;  ///< Optional for Linear and Cubic, and required for Lanczos.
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
    bool align_corners = false;  ///< Aligns the centres of the corner pixels of the input and the output.
    int align_mode = 0;          ///< For Linear only: 0 aligns the pixels' centres, and 1 their leading edges.
    /// The meaning of the shape's axes, such as "NCW" or "NHWC". Defaults to (N, C, ...).
    std::string data_format;
    std::optional<Tensor> out_size;  ///< The size as an integer tensor. It overrides `size` and `scale_factor`.
    Tensors size_tensor;             ///< The size as one integer tensor per spatial axis. It overrides `out_size`.
    /// 1 selects the old ops, such as `linear_interp`. 2 selects the `_v2` ops, which Paddle's Python function
    /// calls.
    int version = 2;
    /// Maps coordinates by the ratio of the output and input lengths, as version 1 always does.
    bool recompute_scale_factor = false;
    bool antialias = false;  ///< Widens the filter on axes that shrink, for Linear and Cubic of version 2 only.
};

/// Paddle's `interpolate`, over the spatial axes. uint8 results are truncated and saturate.
Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

}  // namespace paddle
}  // namespace tilegrad
