// ConvNeXt (Liu et al., 2022), with the parameter names of timm.
#pragma once

#include <array>

#include "tilegrad/tilegrad.hpp"

namespace tilegrad::detail::convnext {

template <class Layer>
Layer initialized(Layer layer) {
    nn::init::normal(layer.weight, 0, 0.02);
    layer.bias.fill(0);
    return layer;
}

/// Layer normalization over the channels of (N, C, H, W).
struct LayerNorm2d : nn::LayerNorm {
    explicit LayerNorm2d(std::int64_t channels) : nn::LayerNorm(channels, {.eps = 1e-6}) {}

    Tensor forward(Tensor x) override {
        return permute(nn::LayerNorm::forward(permute(x, {0, 2, 3, 1})), {0, 3, 1, 2});
    }
};

struct Block : nn::Module {
    explicit Block(std::int64_t channels) : width(channels) {
        mlp.push_back("fc1", initialized(nn::Linear(width, 4 * width)));
        mlp.push_back("act", nn::GELU());
        mlp.push_back("fc2", initialized(nn::Linear(4 * width, width)));
    }

    std::int64_t width;
    Tensor& gamma = add_parameter("gamma", full({width}, 1e-6));
    TILEGRAD_CHILD(conv_dw, initialized(nn::Conv2d(width, width, 7, {.padding = 3, .groups = width})));
    TILEGRAD_CHILD(norm, nn::LayerNorm(width, {.eps = 1e-6}));
    TILEGRAD_CHILD(mlp, nn::Sequential());

    Tensor forward(Tensor x) override {
        return permute(mlp(norm(permute(conv_dw(x), {0, 2, 3, 1}))) * gamma, {0, 3, 1, 2}) + x;
    }
};

}  // namespace tilegrad::detail::convnext

namespace tilegrad::models {

/// The size of a ConvNeXt. The defaults give ConvNeXt-T.
struct ConvNeXtOptions {
    std::array<std::int64_t, 4> depths{3, 3, 9, 3};         ///< The number of blocks in each stage.
    std::array<std::int64_t, 4> widths{96, 192, 384, 768};  ///< The number of channels in each stage.
    std::int64_t classes = 1000;                            ///< The number of output classes.
};

/// An image classifier that maps images (N, 3, H, W) to logits (N, classes). H and W must be at least 32.
class ConvNeXt : public nn::Module {
public:
    explicit ConvNeXt(const ConvNeXtOptions& options = {}) {
        using detail::convnext::initialized;
        using detail::convnext::LayerNorm2d;
        const auto& widths = options.widths;
        stem.push_back(initialized(nn::Conv2d(3, widths[0], 4, {.stride = 4})));
        stem.push_back(LayerNorm2d(widths[0]));
        for (std::size_t i = 0; i < widths.size(); ++i) {
            if (options.depths[i] < 1) throw Error("ConvNeXt: a stage has no blocks; expected depths of 1 or more");
            nn::Sequential& stage = stages.push_back(nn::Sequential());
            if (i > 0) {
                stage.push_back(
                    "downsample",
                    nn::Sequential(LayerNorm2d(widths[i - 1]),
                                   initialized(nn::Conv2d(widths[i - 1], widths[i], 2, {.stride = 2}))));
            }
            nn::Sequential& blocks = stage.push_back("blocks", nn::Sequential());
            while (blocks.size() < options.depths[i]) blocks.push_back(detail::convnext::Block(widths[i]));
        }
        head.push_back("norm", nn::LayerNorm(widths.back(), {.eps = 1e-6}));
        head.push_back("fc", initialized(nn::Linear(widths.back(), options.classes)));
    }

    Tensor forward(Tensor x) override { return head(flatten(global_avg_pool(stages(stem(x))), 1)); }

private:
    TILEGRAD_CHILD(stem, nn::Sequential());
    TILEGRAD_CHILD(stages, nn::Sequential());
    TILEGRAD_CHILD(head, nn::Sequential());
};

}  // namespace tilegrad::models
