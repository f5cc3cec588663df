// Augmentation of images, as in torchvision.transforms.v2. The random ones draw from this thread's numbers, so in a
// data set's `get` they repeat with the loader's seed.
#pragma once

#include <array>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::transforms {

/// An image, and what has to move with it.
struct Annotated {
    Tensor image;    ///< (C, H, W): floats from 0 to 1, or uint8.
    Tensor boxes{};  ///< (K, 4) as (x1, y1, x2, y2) in pixels, or an empty handle. They come out as floats within
                     ///< the image.
    Tensor mask{};   ///< (..., H, W) of any dtype, or an empty handle. It takes the nearest pixel, and 0 outside.
};

/// A part of an image, in pixels.
struct Region {
    std::int64_t top;     ///< The first row.
    std::int64_t left;    ///< The first column.
    std::int64_t height;  ///< The number of rows.
    std::int64_t width;   ///< The number of columns.
};
/// Cuts out `region`, which lies within the image, and resizes it to `size` with an antialiased linear filter. A
/// box outside it stays, without area: drop those with `box_area(boxes) > 0`.
Annotated resized_crop(const Annotated& x, const Region& region, const Ints& size);
/// `resized_crop` of a region whose share of the area lies in `scale`, and whose width over its height in `ratio`.
Annotated random_resized_crop(const Annotated& x, const Ints& size, std::array<double, 2> scale = {0.08, 1},
                              std::array<double, 2> ratio = {3.0 / 4, 4.0 / 3});

/// Swaps left and right, with the probability `p`.
Annotated horizontal_flip(const Annotated& x, double p = 1);
/// Swaps top and bottom, with the probability `p`.
Annotated vertical_flip(const Annotated& x, double p = 1);

/// Turns the image counter-clockwise about its centre, with a linear filter and zeros outside. Each box becomes the
/// one around its turned corners.
Annotated rotate(const Annotated& x, double degrees);
/// `rotate` by up to `degrees` either way.
Annotated random_rotation(const Annotated& x, double degrees);

/// An image of 1 or 3 channels times `factor`. Like the next three, it clamps the result to the image's range.
Tensor adjust_brightness(const Tensor& image, double factor);
/// Multiplies each value's distance from the mean grey by `factor`.
Tensor adjust_contrast(const Tensor& image, double factor);
/// Multiplies each value's distance from its pixel's grey by `factor`.
Tensor adjust_saturation(const Tensor& image, double factor);
/// Moves each hue by `turns` of the colour circle, from -0.5 to 0.5.
Tensor adjust_hue(const Tensor& image, double turns);

/// How far `color_jitter` may go either way.
struct JitterOptions {
    double brightness = 0;  ///< From a factor of 1.
    double contrast = 0;    ///< From a factor of 1.
    double saturation = 0;  ///< From a factor of 1.
    double hue = 0;         ///< In turns, up to 0.5.
};
/// The four adjustments, by random amounts and in a random order.
Tensor color_jitter(const Tensor& image, const JitterOptions& options);

/// (images - mean) / stddev for floating images (..., C, H, W), with one value per channel or one for all.
Tensor normalize(const Tensor& images, const Reals& mean, const Reals& stddev);

/// What `mixup` gives.
struct Mixed {
    Tensor images;   ///< Like those given.
    Tensor targets;  ///< (N, classes) probabilities, which `cross_entropy` takes.
};
/// Blends each of the floating `images` (N, ...) with the one before it, and their `labels` alike, by one weight
/// from Beta(alpha, alpha). The labels are integers (N), or probabilities (N, classes).
Mixed mixup(const Tensor& images, const Tensor& labels, std::int64_t classes, double alpha = 1);

}  // namespace tilegrad::transforms
