// ResNet (He et al., 2015), with the parameter names of timm and torchvision.
#pragma once

#include <array>

#include "tilegrad/tilegrad.hpp"

namespace tilegrad::detail::resnet {

inline nn::Conv2d convolution(std::int64_t in, std::int64_t out, std::int64_t kernel, std::int64_t stride = 1) {
    nn::Conv2d layer(in, out, kernel, {.stride = stride, .padding = kernel / 2, .bias = false});
    nn::init::kaiming_normal(layer.weight, 0, nn::init::Fan::Out);
    return layer;
}

/// The skip connection: the identity, or a projection if the shape changes.
inline nn::Sequential shortcut(std::int64_t in, std::int64_t out, std::int64_t stride) {
    if (in == out && stride == 1) return nn::Sequential();
    return nn::Sequential(convolution(in, out, 1, stride), nn::BatchNorm2d(out));
}

struct Sizes {
    std::int64_t in;
    std::int64_t width;
    std::int64_t stride;
};

struct BasicBlock : nn::Module, Sizes {
    explicit BasicBlock(const Sizes& sizes) : Sizes(sizes) {}

    TILEGRAD_CHILD(conv1, convolution(in, width, 3, stride));
    TILEGRAD_CHILD(bn1, nn::BatchNorm2d(width));
    TILEGRAD_CHILD(conv2, convolution(width, width, 3));
    TILEGRAD_CHILD(bn2, nn::BatchNorm2d(width));
    TILEGRAD_CHILD(downsample, shortcut(in, width, stride));

    Tensor forward(Tensor x) override { return relu(bn2(conv2(relu(bn1(conv1(x))))) + downsample(x)); }
};

struct Bottleneck : nn::Module, Sizes {
    static constexpr std::int64_t expansion = 4;

    explicit Bottleneck(const Sizes& sizes) : Sizes(sizes) {}

    std::int64_t out = expansion * width;
    TILEGRAD_CHILD(conv1, convolution(in, width, 1));
    TILEGRAD_CHILD(bn1, nn::BatchNorm2d(width));
    TILEGRAD_CHILD(conv2, convolution(width, width, 3, stride));
    TILEGRAD_CHILD(bn2, nn::BatchNorm2d(width));
    TILEGRAD_CHILD(conv3, convolution(width, out, 1));
    TILEGRAD_CHILD(bn3, nn::BatchNorm2d(out));
    TILEGRAD_CHILD(downsample, shortcut(in, out, stride));

    Tensor forward(Tensor x) override {
        const Tensor narrow = relu(bn2(conv2(relu(bn1(conv1(x))))));
        return relu(bn3(conv3(narrow)) + downsample(x));
    }
};

}  // namespace tilegrad::detail::resnet

namespace tilegrad::models {

/// The size of a ResNet. The defaults give ResNet-18, and `{.depths = {3, 4, 6, 3}, .bottleneck = true}` ResNet-50.
struct ResNetOptions {
    std::array<std::int64_t, 4> depths{2, 2, 2, 2};  ///< The number of blocks in each stage.
    /// Uses bottleneck blocks, which have three convolutions and output four times their width.
    bool bottleneck = false;
    std::int64_t width = 64;      ///< The width of the first stage. Each later stage doubles it.
    std::int64_t classes = 1000;  ///< The number of output classes.
};

/// An image classifier that maps images (N, 3, H, W) to logits (N, classes).
class ResNet : public nn::Module {
public:
    explicit ResNet(const ResNetOptions& options = {}) : options_(options) {}

    Tensor forward(Tensor x) override {
        x = max_pool(relu(bn1(conv1(x))), {.kernel = {3}, .stride = {2}, .padding = {1}});
        x = layer4(layer3(layer2(layer1(std::move(x)))));
        return fc(flatten(global_avg_pool(x), 1));
    }

private:
    nn::Sequential stage(int index) {
        using namespace detail::resnet;
        if (options_.depths[index] < 1) throw Error("ResNet: a stage has no blocks; expected depths of 1 or more");
        nn::Sequential blocks;
        for (std::int64_t i = 0; i < options_.depths[index]; ++i) {
            const Sizes sizes{channels_, options_.width << index, index > 0 && i == 0 ? 2 : 1};
            if (options_.bottleneck) {
                blocks.push_back(Bottleneck(sizes));
            } else {
                blocks.push_back(BasicBlock(sizes));
            }
            channels_ = sizes.width * (options_.bottleneck ? Bottleneck::expansion : 1);
        }
        return blocks;
    }

    ResNetOptions options_;
    std::int64_t channels_ = options_.width;  ///< Of the last layer made so far.
    TILEGRAD_CHILD(conv1, detail::resnet::convolution(3, channels_, 7, 2));
    TILEGRAD_CHILD(bn1, nn::BatchNorm2d(channels_));
    nn::Sequential& layer1 = add("layer1", stage(0));
    nn::Sequential& layer2 = add("layer2", stage(1));
    nn::Sequential& layer3 = add("layer3", stage(2));
    nn::Sequential& layer4 = add("layer4", stage(3));
    TILEGRAD_CHILD(fc, nn::Linear(channels_, options_.classes));
};

}  // namespace tilegrad::models
