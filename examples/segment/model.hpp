#pragma once

#include <tilegrad/tilegrad.hpp>

namespace examples {
namespace tg = tilegrad;

/// Scores 11 classes at each pixel of a (N, 1, H, W) batch, whose H and W are multiples of 4.
struct UNet : tg::nn::Module {
    static tg::nn::Sequential block(int in, int out) {
        return tg::nn::Sequential(tg::nn::Conv2d(in, out, 3, {.padding = 1}), tg::nn::BatchNorm2d(out),
                                  tg::nn::ReLU());
    }
    static tg::Tensor halved(const tg::Tensor& x) { return tg::max_pool(x, {.kernel = {2}}); }
    static tg::Tensor doubled(const tg::Tensor& x) {
        return tg::interpolate(x, {.scale_factor = {2}, .mode = tg::Interpolation::Linear});
    }

    TILEGRAD_CHILD(down1, block(1, 16));
    TILEGRAD_CHILD(down2, block(16, 32));
    TILEGRAD_CHILD(bottom, block(32, 64));
    TILEGRAD_CHILD(up2, block(64 + 32, 32));
    TILEGRAD_CHILD(up1, block(32 + 16, 16));
    TILEGRAD_CHILD(head, tg::nn::Conv2d(16, 11, 1));

    tg::Tensor forward(tg::Tensor x) override {
        const tg::Tensor fine = down1(x);
        const tg::Tensor middle = down2(halved(fine));
        x = bottom(halved(middle));
        x = up2(tg::concat({doubled(x), middle}, 1));
        return head(up1(tg::concat({doubled(x), fine}, 1)));
    }
};

}  // namespace examples
