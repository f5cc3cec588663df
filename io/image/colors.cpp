// The transforms that change the values of pixels.
#include <algorithm>
#include <cmath>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/io/transforms.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/distributions/distributions.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"

namespace tilegrad::transforms {
namespace {

using detail::require;

/// `image` after `change`, which takes and gives floats from 0 to 1.
Tensor adjusted(std::string_view op, const Tensor& image, const auto& change) {
    const bool has_bytes = image.dtype() == DType::UInt8;
    require(image.rank() == 3 && (image.size(0) == 1 || image.size(0) == 3) &&
                (has_bytes || is_floating(image.dtype())),
            op, "the image is {} {}; expected floats or uint8 of shape (1, H, W) or (3, H, W)", image.dtype(),
            image.shape());
    const Tensor values = has_bytes ? image / 255 : detail::widened(image);
    // Resizing overshoots a little. More than that would be clamped away without a sign.
    detail::require_everywhere((values - 0.5).abs() <= 0.75, op,
                               "the image has values far outside [0, 1]; change its colours before normalizing it");
    const Tensor result = change(values).clamp(0, 1);
    return (has_bytes ? (result * 255).round() : result).to(image.dtype());
}

Tensor grey_of(const Tensor& x) { return x.size(0) == 1 ? x[0] : 0.2989 * x[0] + 0.587 * x[1] + 0.114 * x[2]; }

Tensor stretched(std::string_view op, const Tensor& image, double factor, Tensor (*centre_of)(const Tensor&)) {
    require(std::isfinite(factor) && factor >= 0, op, "the factor is {}; expected 0 or more", factor);
    return adjusted(op, image, [&](const Tensor& x) { return x * factor + centre_of(x) * (1 - factor); });
}

}  // namespace

Tensor adjust_brightness(const Tensor& image, double factor) {
    return stretched("adjust_brightness", image, factor, [](const Tensor& /*x*/) { return zeros({}); });
}

Tensor adjust_contrast(const Tensor& image, double factor) {
    return stretched("adjust_contrast", image, factor, [](const Tensor& x) { return grey_of(x).mean(); });
}

Tensor adjust_saturation(const Tensor& image, double factor) {
    return stretched("adjust_saturation", image, factor, grey_of);
}

Tensor adjust_hue(const Tensor& image, double turns) {
    require(std::abs(turns) <= 0.5, "adjust_hue", "got {} turns; expected -0.5 to 0.5", turns);
    return adjusted("adjust_hue", image, [&](const Tensor& x) {
        if (x.size(0) == 1) return x;
        const Tensor value = x.amax(0);
        const Tensor chroma = value - x.amin(0);
        const Tensor spread = where(chroma == 0, 1, chroma);
        const Tensor sixths = where(value == x[0], (x[1] - x[2]) / spread,
                                    where(value == x[1], (x[2] - x[0]) / spread + 2, (x[0] - x[1]) / spread + 4));
        const Tensor place = sixths + 6 * turns + from_vector({5, 3, 1}, {3, 1, 1});
        const Tensor phase = place - 6 * (place / 6).floor();
        return value - chroma * phase.minimum(4 - phase).clamp(0, 1);
    });
}

Tensor color_jitter(const Tensor& image, const JitterOptions& options) {
    const std::array reaches{options.brightness, options.contrast, options.saturation, options.hue};
    require(std::ranges::all_of(reaches, [](double reach) { return reach >= 0; }) && options.hue <= 0.5,
            "color_jitter", "got {}, {}, {} and {}; expected 0 or more of each, and a hue of at most 0.5",
            reaches[0], reaches[1], reaches[2], reaches[3]);
    constexpr std::array adjustments{adjust_brightness, adjust_contrast, adjust_saturation, adjust_hue};
    const auto draws = rand({4}).to_vector<double>();
    Tensor result = image;
    for (const int i : randperm(4).to_vector<int>()) {
        const double low = i == 3 ? -reaches[i] : std::max(1 - reaches[i], 0.0);
        if (reaches[i] > 0)
            result = adjustments[i](result, std::lerp(low, (i == 3 ? 0 : 1) + reaches[i], draws[i]));
    }
    return result;
}

Tensor normalize(const Tensor& images, const Reals& mean, const Reals& stddev) {
    constexpr std::string_view op = "transforms::normalize";
    require(images.rank() >= 3 && is_floating(images.dtype()), op,
            "the images are {} {}; expected floats of shape (..., C, H, W). Divide bytes by 255 first",
            images.dtype(), images.shape());
    require(std::ranges::all_of(stddev, [](double value) { return value > 0; }), op,
            "stddev is {}; expected values above 0", to_string(stddev));
    const Tensor wide = detail::widened(images);
    const auto per_channel = [&](const Reals& values) {
        require(values.size() == 1 || std::ssize(values) == images.size(-3), op,
                "got {} for images of shape {}; expected one value, or one per channel", to_string(values),
                images.shape());
        return from_vector<double>(values, {std::ssize(values), 1, 1}).to(wide.dtype());
    };
    return ((wide - per_channel(mean)) / per_channel(stddev)).to(images.dtype());
}

Mixed mixup(const Tensor& images, const Tensor& labels, std::int64_t classes, double alpha) {
    constexpr std::string_view op = "mixup";
    detail::require_floating(op, "batch of images", images);
    require(alpha > 0, op, "alpha is {}; expected it above 0", alpha);
    const Tensor targets = labels.rank() == 1 ? labels.one_hot(classes, DType::Float32) : detail::widened(labels);
    require(images.rank() >= 1 && targets.shape() == Shape{images.size(0), classes}, op,
            "the images have shape {} and the labels {}; expected (N, ...), and (N) or (N, {})", images.shape(),
            labels.shape(), classes);
    const Tensor weight = distributions::Beta(alpha, alpha).sample();
    const auto mixed = [&](const Tensor& x) { return x * weight + x.roll(1, 0) * (1 - weight); };
    return {mixed(images), mixed(targets)};
}

}  // namespace tilegrad::transforms
