#pragma once

#include <tilegrad/tilegrad.hpp>

namespace examples {
namespace tg = tilegrad;

/// Plain bicubic upscaling by 2.
inline tg::Tensor bicubic(const tg::Tensor& images) {
    return tg::interpolate(images, {.scale_factor = {2}, .mode = tg::Interpolation::Cubic});
}

/// Doubles the size of (N, 3, H, W) images. It learns only what bicubic upscaling misses.
struct SuperResolution : tg::nn::Module {
    TILEGRAD_CHILD(features, tg::nn::Conv2d(3, 32, 3, {.padding = 1}));
    TILEGRAD_CHILD(context, tg::nn::Conv2d(32, 32, 3, {.padding = 1}));
    TILEGRAD_CHILD(mix, tg::nn::Conv2d(32, 32, 3, {.padding = 1}));
    TILEGRAD_CHILD(detail, tg::nn::Conv2d(32, 12, 3, {.padding = 1}));

    tg::Tensor forward(tg::Tensor x) override {
        const auto fine = tg::relu(features(x));
        const auto coarse = tg::relu(context(tg::avg_pool(fine, {.kernel = {2}})));
        const auto wide =
            tg::interpolate(coarse, {.size = {x.size(2), x.size(3)}, .mode = tg::Interpolation::Linear});
        return tg::pixel_shuffle(detail(tg::relu(mix(fine + wide))), 2) + bicubic(x);
    }
};

}  // namespace examples
