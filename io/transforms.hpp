// Image augmentation, as in torchvision.transforms.v2. The random transforms use this thread's random number
// generator, so inside a data set's `get` the loader's seed makes them reproducible.
#pragma once

#include <array>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::transforms {

/// An image with optional boxes and a mask, which geometric transforms keep aligned with it.
struct Annotated {
    Tensor image;  ///< (C, H, W): floats from 0 to 1, or uint8.
    /// Optional boxes (K, 4), as (x1, y1, x2, y2) in pixels. Transformed boxes are floating-point, and clipped to
    /// the image.
    Tensor boxes{};
    /// An optional mask (..., H, W) of any dtype. It is resampled by nearest neighbour, with 0 outside the image.
    Tensor mask{};
};

/// A rectangle in an image, in pixels.
struct Region {
    std::int64_t top;     ///< The first row.
    std::int64_t left;    ///< The first column.
    std::int64_t height;  ///< The number of rows.
    std::int64_t width;   ///< The number of columns.
};
/// Crops `region`, which must lie within the image, and resizes it to `size` with an antialiased linear filter. A
/// box outside the region is kept with zero area; filter such boxes out with `box_area(boxes) > 0`.
Annotated resized_crop(const Annotated& x, const Region& region, const Ints& size);
/// `resized_crop` of a random region. `scale` bounds its fraction of the image's area, and `ratio` bounds its
/// aspect ratio (width / height).
Annotated random_resized_crop(const Annotated& x, const Ints& size, std::array<double, 2> scale = {0.08, 1},
                              std::array<double, 2> ratio = {3.0 / 4, 4.0 / 3});

/// Flips left and right with probability `p`. By default it always flips.
Annotated horizontal_flip(const Annotated& x, double p = 1);
/// Flips top and bottom with probability `p`. By default it always flips.
Annotated vertical_flip(const Annotated& x, double p = 1);

/// Rotates the image counter-clockwise about its centre, with linear interpolation and zero fill. Each box becomes
/// the bounding box of its rotated corners.
Annotated rotate(const Annotated& x, double degrees);
/// Rotates by a random angle between `-degrees` and `degrees`.
Annotated random_rotation(const Annotated& x, double degrees);

/// Multiplies an image of 1 or 3 channels by `factor`. Like the other `adjust_` functions, it clamps the result to
/// the valid range of pixel values.
Tensor adjust_brightness(const Tensor& image, double factor);
/// Scales each value's distance from the image's mean grey level by `factor`.
Tensor adjust_contrast(const Tensor& image, double factor);
/// Scales each value's distance from its own pixel's grey level by `factor`.
Tensor adjust_saturation(const Tensor& image, double factor);
/// Shifts the hue by `turns` of the colour wheel, from -0.5 to 0.5.
Tensor adjust_hue(const Tensor& image, double turns);

/// The ranges of the random changes in `color_jitter`. 0 turns a change off.
struct JitterOptions {
    double brightness = 0;  ///< The brightness factor differs from 1 by at most this.
    double contrast = 0;    ///< The contrast factor differs from 1 by at most this.
    double saturation = 0;  ///< The saturation factor differs from 1 by at most this.
    double hue = 0;         ///< The largest hue shift in either direction, up to 0.5.
};
/// Changes the brightness, contrast, saturation and hue by random amounts, in a random order.
Tensor color_jitter(const Tensor& image, const JitterOptions& options);

/// (images - mean) / stddev for floating images (..., C, H, W), with one value per channel or one for all.
Tensor normalize(const Tensor& images, const Reals& mean, const Reals& stddev);

/// The result of `mixup`.
struct Mixed {
    Tensor images;   ///< The blended images, in the shape of the input.
    Tensor targets;  ///< (N, classes) probabilities, which `cross_entropy` takes.
};
/// Blends each of the floating-point `images` (N, ...) with the previous one in the batch, and their `labels` in
/// the same way. One weight is drawn from Beta(alpha, alpha) for the whole batch. The labels are integers (N) or
/// probabilities (N, classes).
Mixed mixup(const Tensor& images, const Tensor& labels, std::int64_t classes, double alpha = 1);

}  // namespace tilegrad::transforms
