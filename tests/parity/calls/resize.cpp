#include "tilegrad/ops/resize/resize.hpp"

#include "parity/calls.hpp"
#include "tilegrad/framework/creation.hpp"

namespace tilegrad::parity {
namespace {

/// The enumerator, up to `last`, whose name is the option `key`. The first one if that is missing.
template <class Enum>
Enum named(const Json& options, const char* key, Enum last) {
    const auto name = option(options, key, std::string(to_string(Enum{})));
    for (int i = 0; i <= static_cast<int>(last); ++i) {
        if (to_string(static_cast<Enum>(i)) == name) return static_cast<Enum>(i);
    }
    throw std::invalid_argument("the option " + std::string(key) + " has no value " + name);
}

Tensor onnx_resize(const Tensors& x, const Json& o) {
    return resize(x[0], {.sizes = option<Ints>(o, "sizes"),
                         .scales = option<Reals>(o, "scales"),
                         .axes = option<Ints>(o, "axes"),
                         .mode = named(o, "mode", Interpolation::Area),
                         .coordinates = named(o, "coordinate_transformation_mode", Coordinates::TfCropAndResize),
                         .rounding = named(o, "nearest_mode", Rounding::Ceil),
                         .antialias = option<int>(o, "antialias") == 1,
                         .cubic_a = option(o, "cubic_coeff_a", -0.75),
                         .exclude_outside = option<int>(o, "exclude_outside") == 1,
                         .roi = option<Reals>(o, "roi"),
                         .extrapolation_value = option<double>(o, "extrapolation_value"),
                         .aspect_ratio = named(o, "keep_aspect_ratio_policy", AspectRatio::NotSmaller)});
}

Tensor torch_interpolate(const Tensors& x, const Json& o) {
    return interpolate(x[0], {.size = option<Ints>(o, "size"),
                              .scale_factor = option<Reals>(o, "scale_factor"),
                              .mode = named(o, "mode", Interpolation::Area),
                              .align_corners = option<bool>(o, "align_corners"),
                              .recompute_scale_factor = option<bool>(o, "recompute_scale_factor"),
                              .antialias = option<bool>(o, "antialias")});
}

Tensor paddle_interpolate(const Tensors& x, const Json& o) {
    paddle::InterpolateOptions options{.size = option<Ints>(o, "size"),
                                       .scale_factor = option<Reals>(o, "scale_factor"),
                                       .mode = named(o, "mode", Interpolation::Area),
                                       .align_corners = option<bool>(o, "align_corners"),
                                       .align_mode = option<int>(o, "align_mode"),
                                       .data_format = option<std::string>(o, "data_format"),
                                       .version = option(o, "version", 2),
                                       .recompute_scale_factor = option<bool>(o, "recompute_scale_factor"),
                                       .antialias = option<bool>(o, "antialias")};
    const auto out_size = option<std::vector<std::int32_t>>(o, "out_size");
    if (!out_size.empty()) options.out_size = from_vector(out_size, {std::ssize(out_size)});
    for (const std::int64_t length : option<Ints>(o, "size_tensor")) {
        options.size_tensor.push_back(from_vector({length}, {1}));
    }
    return paddle::interpolate(x[0], options);
}

const Calls resize_calls = {
    {"resize.onnx", onnx_resize},
    {"resize.torch", torch_interpolate},
    {"resize.paddle", paddle_interpolate},
};

}  // namespace
}  // namespace tilegrad::parity
