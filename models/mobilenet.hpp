// MobileNetV2 (Sandler et al., 2018), with the parameter names of timm.
#pragma once

#include <algorithm>

#include "tilegrad/tilegrad.hpp"

namespace tilegrad::detail::mobilenet {

inline nn::Conv2d convolution(std::int64_t in, std::int64_t out, std::int64_t kernel, std::int64_t stride = 1,
                              std::int64_t groups = 1) {
    nn::Conv2d layer(in, out, kernel, {.stride = stride, .padding = kernel / 2, .groups = groups, .bias = false});
    nn::init::kaiming_normal(layer.weight, 0, groups == 1 ? nn::init::Fan::Out : nn::init::Fan::In);
    return layer;
}

struct Sizes {
    std::int64_t in;
    std::int64_t out;
    std::int64_t stride = 1;

    /// Adds the block's input `x` to its result `y`, if they have one shape.
    Tensor with_shortcut(const Tensor& y, const Tensor& x) const { return in == out && stride == 1 ? y + x : y; }
};

/// The first block, which does not widen its input.
struct SeparableBlock : nn::Module, Sizes {
    explicit SeparableBlock(const Sizes& sizes) : Sizes(sizes) {}

    TILEGRAD_CHILD(conv_dw, convolution(in, in, 3, stride, in));
    TILEGRAD_CHILD(bn1, nn::BatchNorm2d(in));
    TILEGRAD_CHILD(conv_pw, convolution(in, out, 1));
    TILEGRAD_CHILD(bn2, nn::BatchNorm2d(out));
    TILEGRAD_CHILD(act, nn::ReLU6(/*inplace=*/true));

    Tensor forward(Tensor x) override { return with_shortcut(bn2(conv_pw(act(bn1(conv_dw(x))))), x); }
};

struct InvertedResidual : nn::Module, Sizes {
    explicit InvertedResidual(const Sizes& sizes) : Sizes(sizes) {}

    std::int64_t wide = 6 * in;
    TILEGRAD_CHILD(conv_pw, convolution(in, wide, 1));
    TILEGRAD_CHILD(bn1, nn::BatchNorm2d(wide));
    TILEGRAD_CHILD(conv_dw, convolution(wide, wide, 3, stride, wide));
    TILEGRAD_CHILD(bn2, nn::BatchNorm2d(wide));
    TILEGRAD_CHILD(conv_pwl, convolution(wide, out, 1));
    TILEGRAD_CHILD(bn3, nn::BatchNorm2d(out));
    TILEGRAD_CHILD(act, nn::ReLU6(/*inplace=*/true));

    Tensor forward(Tensor x) override {
        Tensor y = act(bn1(conv_pw(x)));
        y = act(bn2(conv_dw(y)));
        return with_shortcut(bn3(conv_pwl(y)), x);
    }
};

}  // namespace tilegrad::detail::mobilenet

namespace tilegrad::models {

/// The size of a MobileNetV2.
struct MobileNetV2Options {
    double width = 1;             ///< The width multiplier, which scales the number of channels.
    std::int64_t classes = 1000;  ///< The number of output classes.
};

/// An image classifier that maps images (N, 3, H, W) to logits (N, classes).
class MobileNetV2 : public nn::Module {
public:
    explicit MobileNetV2(const MobileNetV2Options& options = {}) : options_(options) {}

    Tensor forward(Tensor x) override {
        x = act(bn2(conv_head(blocks(act(bn1(conv_stem(x)))))));
        return classifier(flatten(global_avg_pool(x), 1));
    }

private:
    /// The nearest multiple of 8 that loses no more than a tenth.
    std::int64_t scaled(double channels) const {
        if (!(options_.width > 0 && options_.width <= 1024))
            throw Error("MobileNetV2: width is " + std::to_string(options_.width) + "; expected it in (0, 1024]");
        const double exact = channels * options_.width;
        const std::int64_t nearest = std::max<std::int64_t>(static_cast<std::int64_t>(exact + 4) / 8 * 8, 8);
        return static_cast<double>(nearest) < 0.9 * exact ? nearest + 8 : nearest;
    }

    nn::Sequential stages() const {
        using namespace detail::mobilenet;
        struct Stage {
            int channels;
            int depth;
            int stride;
        };
        constexpr Stage table[] = {{24, 2, 2}, {32, 3, 2}, {64, 4, 2}, {96, 3, 1}, {160, 3, 2}, {320, 1, 1}};
        Sizes sizes{first_, scaled(16)};
        nn::Sequential list;
        list.push_back(nn::Sequential(SeparableBlock(sizes)));
        for (const Stage& row : table) {
            nn::Sequential& stage = list.push_back(nn::Sequential());
            for (int i = 0; i < row.depth; ++i) {
                sizes = {sizes.out, scaled(row.channels), i == 0 ? row.stride : 1};
                stage.push_back(InvertedResidual(sizes));
            }
        }
        return list;
    }

    MobileNetV2Options options_;
    std::int64_t first_ = scaled(32);
    std::int64_t last_ = scaled(320);
    std::int64_t features_ = std::max<std::int64_t>(scaled(1280), 1280);
    TILEGRAD_CHILD(conv_stem, detail::mobilenet::convolution(3, first_, 3, 2));
    TILEGRAD_CHILD(bn1, nn::BatchNorm2d(first_));
    nn::Sequential& blocks = add("blocks", stages());
    TILEGRAD_CHILD(conv_head, detail::mobilenet::convolution(last_, features_, 1));
    TILEGRAD_CHILD(bn2, nn::BatchNorm2d(features_));
    TILEGRAD_CHILD(act, nn::ReLU6(/*inplace=*/true));
    TILEGRAD_CHILD(classifier, nn::Linear(features_, options_.classes));
};

}  // namespace tilegrad::models
